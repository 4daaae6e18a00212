"""`--init`: an earlier run, whose options and weights a new one starts from."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import OPTIONS, Config, flag, rules_of
from dglsamp.methods.defaults import check_combination, checked_options
from dglsamp.nn.carried import Owner, for_other_features, taken_or_zeros
from dglsamp.nn.custom import ModelSource
from dglsamp.nn.model import GNN
from dglsamp.nn.typed import TypedGNN
from dglsamp.prediction.known import Familiarity
from dglsamp.prediction.opened import served_graph
from dglsamp.prediction.trained import TrainedModel
from dglsamp.runtime.progress import announce
from dglsamp.runtime.run import EARLIER, IDS, Run
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import places_among
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.reader import Store
from dglsamp.tasks.base import Learnt
from dglsamp.training.setup import Setup

NOT_INHERITED = "epochs", "patience", "seconds", "sample_on", "features_on", "baselines"
_ALSO_SHAPING = "method", "model", "task", "node_type", "relation", "plain", "layers", "hidden"
_NOT_SHAPING = "input_dropout", "stop_gradient", "variance_weight"


class EarlierRun:
    def __init__(self, folder: str | os.PathLike) -> None:
        self.run = Run(folder)
        self.saved = self.run.description()

    def config(self, store: Store, named: dict[str, Any], options: dict[str, Any]) -> Config:
        """Its own, with the given options. `named` has the method, the preset and the model."""
        config = Config(
            **{name: value for name, value in self.saved["settings"].items() if name not in NOT_INHERITED}
        )
        if named["preset"] not in (None, config.preset):
            raise DglsampError(f"--init takes the options of {self.run.folder}: leave --preset out")
        if config.model and not named["model"]:
            raise DglsampError(
                f"{self.run.folder} is of a model of your own: pass --model {config.model} again"
            )
        given = {"method": named["method"], "model": named["model"]} | checked_options(config.method, options)
        for name, value in given.items():
            shapes = name in _ALSO_SHAPING or (
                name in OPTIONS and rules_of(name).shapes_model and name not in _NOT_SHAPING
            )
            if (
                shapes
                and value is not None
                and (kept := getattr(config, name)) != value
                and (kept is not None or name == "model")
            ):
                raise DglsampError(
                    f"{self.run.folder} has {flag(name)} {kept}; --init cannot change it to {value}"
                )
        if given.get("examples", config.examples) or all(
            config.split not in one.schemes for one in store.node_types
        ):
            config = replace(config, split=None)  # type: ignore[arg-type]
        config = replace(config, **{name: value for name, value in given.items() if value is not None})
        check_combination(config)
        return config

    def start(self, setup: Setup, custom: ModelSource | None) -> None:
        """Give the set-up's model the weights. What they do not fit starts afresh."""
        graph = setup.whole.graph
        served_graph(self.saved, graph)  # it refuses a store of another kind
        self._refuse_leak(setup)
        familiarity = Familiarity(self.run, self.saved, graph)
        old, new = TrainedModel(self.run, custom).network, setup.model
        weights, own = dict(old.state_dict()), new.state_dict()
        places, has_same_outputs = self._feature_places(setup), self._has_same_outputs(setup)
        if isinstance(old, GNN) and isinstance(new, GNN):
            weights |= for_other_features(old, new, places) | self._embeddings(old, familiarity)
            top = (
                () if has_same_outputs else ("classifier.",) if new.embeds else (f"layers.{new.depth - 1}.",)
            )
            weights = {name: one for name, one in weights.items() if not name.startswith(top)}
        elif not (
            has_same_outputs and all(np.array_equal(now, np.arange(width)) for width, now in places.values())
        ):
            raise DglsampError(
                f"{graph.store.path} has other features or classes than {self.run.folder}, so the weights of a model "
                "of your own do not fit: ingest it with --like"
            )
        fitting = {name: one for name, one in weights.items() if name in own and one.shape == own[name].shape}
        new.load_state_dict(fitting, strict=False)
        fresh = sorted(
            {name.rpartition(".")[0] or name for name, _ in new.named_parameters() if name not in fitting}
        )
        announce(
            f"Starting from {self.run.folder}"
            + (f"; these start afresh: {', '.join(fresh)}" if fresh else "")
        )

    @cached_property
    def learnt(self) -> Learnt:
        """By this run, and by those that it started from."""
        ids = [self.run.ids(EARLIER)["id"]] if self.run.has(EARLIER) else []
        if self.run.has(IDS) and "trained" in (own := self.run.ids()).column_names:
            ids.append(own["id"].filter(own["trained"]).cast(pa.large_string()))
        times = (
            (self.saved["reading"].get("types") or {}).get("last_trained", 0),
            self.saved.get("init", {}).get("until", ALWAYS),
        )
        chunks = [chunk for column in ids for chunk in column.chunks]
        return Learnt(
            pa.chunked_array(chunks, pa.large_string()).unique(),
            max(times),
        )

    def _refuse_leak(self, setup: Setup) -> None:
        graph, saved, config = setup.whole.graph, self.saved, setup.config
        split_by, fingerprint = "seed" if config.predicts_links else "split", saved["store"]["fingerprint"]
        is_split_alike = (
            saved["settings"][split_by] == getattr(config, split_by)
            and saved["examples"] == graph.examples.digest
        )
        if is_split_alike and fingerprint == graph.store.fingerprint:
            return
        leak = setup.task.leak_from(self.learnt)
        is_listed = self.run.has(IDS) and "trained" in self.run.ids().column_names
        if not (is_listed or (is_split_alike and fingerprint in graph.store.ancestors)):
            leak = "is too old to say which nodes it trained on. Use its own store and split"
        if leak:
            raise DglsampError(
                f"the validation and test scores would be too good: {self.run.folder} {leak}, or train without --init"
            )

    def _has_same_outputs(self, setup: Setup) -> bool:
        target, before = setup.task.target, self.saved["target"]
        if not (target and before):
            return not (target or before)
        return target.kind == before["kind"] and [*map(str, self.saved["store"]["classes"])] == [
            *map(str, setup.whole.graph.classes)
        ]

    def _feature_places(self, setup: Setup) -> dict[Owner, tuple[int, np.ndarray]]:
        before, now = self.saved["store"], setup.whole.graph.store.description()
        if setup.whole.graph.has_made_features:
            return {("node_types", 0): (before["features"], np.arange(before["features"]))}
        if not setup.reading.types:
            before, now = {"node_types": [before]}, {"node_types": [now]}
        return {
            (key, number): (
                sum(block["width"] for block in old["encoding"]),
                places_among(new["encoding"], old["encoding"]),
            )
            for key in ("node_types", "relations")
            for number, (old, new) in enumerate(zip(before.get(key, ()), now.get(key, ())))
        }

    @staticmethod
    def _embeddings(old: GNN, familiarity: Familiarity) -> dict[str, torch.Tensor]:
        """By id. A new node has zeros, as it has in `predict`."""
        if not isinstance(old, TypedGNN):
            return {}
        names = {id(one): name for name, one in old.named_parameters()}
        tables = (
            (old.embedding_table(number), slots)
            for number, slots in familiarity.embedding_slots(old.reading).items()
        )
        return {
            names[id(table)]: taken_or_zeros(table.detach(), slots)
            for table, slots in tables
            if table is not None
        }
