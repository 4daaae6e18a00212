"""One model on one graph, ready to answer for a few nodes at a time, old or new."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dglsamp.features.grown_table import GrownTable
from dglsamp.features.raw import RawFeatures
from dglsamp.features.spreading import PatchSpreader, Spreader
from dglsamp.features.structure import structure_features
from dglsamp.graph.growth import Growth
from dglsamp.graph.new_rows import Appended, AppendedIds
from dglsamp.graph.patch import Patch, nodes_to_compute
from dglsamp.graph.topology import distinct
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.kept import OUTPUTS, Keeper
from dglsamp.inference.layerwise import layers_for
from dglsamp.inference.pairs import finite
from dglsamp.inference.patched import keep_messages, plain_layers, typed_layers, whole_model, within_reach
from dglsamp.interop.graph import Graph, node_names
from dglsamp.nn.model import GNN
from dglsamp.nn.typed import TypedGNN
from dglsamp.prediction.on_graph import CONTEXT, RESIDUALS, ModelOnGraph
from dglsamp.prediction.trained import TrainedModel
from dglsamp.runtime.cache import cached_tables
from dglsamp.runtime.progress import announce
from dglsamp.runtime.transfer import CPU
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import positions
from dglsamp.tasks.context import Known, context_table
from dglsamp.tasks.residuals import spread_residuals


class ServedModel:
    """`everyone` are the ascending nodes that it may be asked about. It answers on the host, one caller at a time.

    Without times, one pass over the graph on `device` fills the cache with what each layer gives. With times there is
    nothing to keep, and `evaluator` samples each example's past.
    """

    def __init__(self, model: TrainedModel, graph: Graph, everyone: np.ndarray, device: torch.device) -> None:
        self.model, self.graph, self._everyone = model, model.reading.of(graph), everyone
        self._on = ModelOnGraph(model, self.graph, CPU, {})
        self._kept = {} if graph.is_timed else self._cached(device)
        self._evaluator = Evaluator(model.network.eval(), self._on.inputs())

    def _cached(self, device: torch.device) -> dict[str, np.ndarray]:
        model, graph, store = self.model, self.graph, self.graph.store

        def write(folder: Path) -> None:
            announce(f"Computing the model's layers for all {store.num_nodes:,} nodes, once")
            keep, on = Keeper(folder), self._on if device == CPU else ModelOnGraph(model, graph, device, {})
            if graph.has_made_features:
                structure_features(
                    Spreader(graph.topology, keep), store.ids, graph.cache_key, on.familiarity.present
                )
            inference = on.evaluator(keep).on(self._everyone).keeping(keep)
            keep_messages(inference.model, inference.inputs.features, keep)
            for _, rows in keep.passing(OUTPUTS, len(self._everyone), inference(model.embeds)):
                finite(rows.cpu().numpy())

        # Another encoding may read columns that the fingerprint leaves out.
        key = "layers", model.digest(), store.fingerprint, store.manifest["files"]
        return cached_tables(
            key, write, replaces=(str(model.run.folder.resolve()), str(store.path), model.embeds)
        )

    def evaluator(self, graph: Graph) -> Evaluator:
        """For the same store with other examples, or with new rows."""
        return self._evaluator.seeing(graph)

    def outputs(self, nodes: np.ndarray, growth: Growth | None) -> np.ndarray:
        """On a graph without times."""
        if growth is None:
            return self._kept[OUTPUTS][self._everyone.searchsorted(nodes)]
        with torch.inference_mode():
            return finite(self._computed(nodes, growth))

    def _computed(self, nodes: np.ndarray, growth: Growth) -> np.ndarray:
        network, embeds, chosen = self.model.network, self.model.embeds, nodes_to_compute(growth, nodes)
        if not isinstance(network, GNN):
            patch = Patch(
                growth, distinct(np.append(chosen, within_reach(growth, distinct(nodes), network.depth)))
            )
            rows, order = np.unique(patch.rows_of(nodes), return_inverse=True)
            return whole_model(network, patch, self._features(patch), rows).numpy()[order]
        patch, layers = Patch(growth, chosen), layers_for(network, embeds)
        if isinstance(network, TypedGNN):
            table: Any = self._evaluator.inputs.features
            h = typed_layers(network, layers, patch, table.grown(growth.new), self._kept)
        else:
            h = plain_layers(network, layers, patch, self._features(patch), self._kept)
        rows = patch.rows_of(nodes)
        return h.numpy()[rows] if embeds else self._head(network, patch, h[rows], rows)

    def _names(self, patch: Patch) -> Any:
        """Only walks read them."""
        if not (self.graph.has_made_features or self.model.config.walk_inputs):
            return None
        new = patch.growth.new
        names = node_names(self.graph, [one.ids for one in new.additions.nodes])
        return AppendedIds(self.graph.node_names, names, new.num_old).take(patch.nodes)

    def _present(self, patch: Patch) -> np.ndarray | None:
        """`Familiarity.present` for the patch's nodes."""
        familiarity, is_old = self._on.familiarity, patch.nodes < patch.growth.new.num_old
        if not familiarity.reads_ids:
            return None
        return is_old if familiarity.present is None else Appended(familiarity.present)[patch.nodes]

    def _new_features(self, patch: Patch) -> list[FeatureBlock]:
        """Unscaled, of the new nodes of the type that is predicted."""
        new = patch.growth.new
        if not self.graph.has_made_features:
            return new.additions.nodes[self.graph.examples.node_type.index].features
        made = structure_features(
            PatchSpreader(patch, self._kept), self._names(patch), None, self._present(patch)
        )
        return [FeatureBlock(made[patch.nodes >= new.num_old])]

    def _features(self, patch: Patch) -> GrownTable:
        first, last = patch.growth.new.bounds
        return GrownTable(
            self._evaluator.inputs.features, self._new_features(patch), last - first, self._on.scaler, first
        )

    @cached_property
    def _roles(self) -> tuple[np.ndarray, np.ndarray]:
        """Per old node, one more than its place among the known labels, and whether it trained."""
        known, count = self._on.known, self.graph.num_nodes()
        assert known is not None
        return positions(known.nodes, count) + 1, positions(known.trained, count) >= 0

    def _raw(self, patch: Patch) -> RawFeatures:
        """The patch's unscaled features, which only a trend reads."""
        new, number = patch.growth.new, self.graph.examples.node_type.index
        if not self.model.target.has_trend:
            return RawFeatures([], len(patch.nodes))
        rows, is_old = (
            np.zeros((len(patch.nodes), self._on.raw.shape[1]), np.float32),
            patch.nodes < new.num_old,
        )
        rows[is_old] = self._on.raw.dense(patch.nodes[is_old])
        if len(own := new.of_type(number)):
            rows[patch.rows_of(own)] = RawFeatures(self._new_features(patch), len(own)).dense(
                np.arange(len(own))
            )
        return RawFeatures.of(rows)

    def _head(self, network: GNN, patch: Patch, h: torch.Tensor, rows: np.ndarray) -> np.ndarray:
        if (whole := self._on.known) is None or CONTEXT not in self._kept:
            return network.head(h).numpy()
        places, is_trained = (Appended(table)[patch.nodes] for table in self._roles)
        labelled, spreader = np.flatnonzero(places), PatchSpreader(patch, self._kept)
        known: Known = replace(
            whole,
            nodes=labelled,
            labels=whole.labels[places[labelled] - 1],
            trained=np.flatnonzero(is_trained),
            present=self._present(patch),
            labels_elsewhere=whole.has_labels,
        )
        config, target = self.model.config, self.model.target
        context = context_table(spreader, self._names(patch), None, self._raw(patch), config, target, known)
        assert context is not None
        context[labelled] = self._kept[CONTEXT][
            patch.nodes[labelled]
        ]  # or their own labels would come back to them
        outputs = network.head(h, torch.from_numpy(context[rows])).numpy()
        if not (weight := self._on.correction):
            return outputs
        return (
            outputs
            + weight * spread_residuals(spreader, labelled, self._kept[RESIDUALS][places[labelled] - 1])[rows]
        )
