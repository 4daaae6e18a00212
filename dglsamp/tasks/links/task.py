"""`--task link` and `--task recommend`. They differ in their negatives, and so in what a score means."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.paths import LinkReading, Paths
from dglsamp.features.typed import TypedReading
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.links import TEST, TRAIN, VAL, Candidates, Pairs
from dglsamp.graph.topology import Topology
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.inputs import GraphReading
from dglsamp.inference.pairs import ModelScorer, embeddings
from dglsamp.interop.graph import Graph, LinkGraph
from dglsamp.nn.model import Model
from dglsamp.nn.pairs import PairInputs, add_pair_score, mixed
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.transfer import view
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.tasks.base import Batch, Learnt, Score, Targets, Task
from dglsamp.tasks.links.baselines import PairBaselines
from dglsamp.tasks.links.metrics import PAIR_METRICS, RANK_METRICS, HeldOut, ListRanks, PairScores
from dglsamp.tasks.links.negatives import Negatives, SharedTargets, UniformPairs
from dglsamp.tasks.links.plan import FOLDS, LinkPlan, LinkStep
from dglsamp.tasks.links.spectrum import start_embeddings
from dglsamp.tasks.standing import bootstrap_error, judged

DEFAULT_K = 20
_FEW_LINKS, _FEW_NODES = 20_000, 50_000
_MIXED_LINKS, _MIXED_PER_BATCH = 4096, 512
_MIX_PULL = 10.0  # towards the usual mix, beside the summed loss


@dataclass(frozen=True)
class LinkScore(Score):
    """With what further metrics and the baselines need."""

    held_out: Any = None
    scorer: Any = None
    outcomes: dict[bool, Any] = field(default_factory=dict)

    def of(self, metric: str) -> PairScores | ListRanks:
        """The metrics of one kind share their outcome."""
        if (kind := metric in PAIR_METRICS) not in self.outcomes:
            (self.outcomes[kind],) = self.held_out.outcomes(metric, self.scorer)
        return self.outcomes[kind]


@dataclass
class _LinkBatch(Batch):
    trains_walks: bool = False


@dataclass
class _Split:
    held_out: HeldOut
    paths: Paths  # of the graph that the split may see
    as_of: int
    evaluator: Evaluator | None = None


class LinkTask(Task):
    """`whole` has all links, and `graph` the training ones."""

    graph: LinkGraph
    whole: LinkGraph
    has_costly_steps = True

    def __init__(self, graph: Graph, whole: Graph, config: Config) -> None:
        assert isinstance(whole, LinkGraph)
        self.links = links = whole.links
        if copy := links.copied_by():
            raise DglsampError(
                f"{copy.name} in {whole.store.path} has nearly the same pairs as {links.relation.name}, so it would "
                "give held-out links away: ingest without it. Every relation gets its reverse anyway"
            )
        self.codes, self.recommends = links.splits(config.seed), config.task == "recommend"
        self._train = self.codes == TRAIN
        super().__init__(whole.seeing(links.without(~self._train)), whole, config)
        self.nodes = np.flatnonzero(self._train & links.may_be_asked)
        if len(self.nodes) < FOLDS or not (self.codes == VAL).any():
            cause = "all its training links have one time" if len(self.nodes) >= FOLDS else "it has too few"
            raise DglsampError(
                f"{links.relation.name} in {whole.store.path} leaves no links to both train and validate on: {cause}"
            )
        self.seen_nodes, self.outputs = whole.examples.all[:1], 0
        self.metric = config.metric or ("recall" if self.recommends else "ap" if links.are_timed else "auc")
        self.reading = LinkReading.fit(links, self.nodes, self.recommends)
        kind = SharedTargets if self.recommends else UniformPairs
        self.negatives: Negatives = kind(links, self._train, self.reading.repeats)
        self._splits: dict[str, _Split | None] = {}

    @staticmethod
    def check(whole: Graph, config: Config) -> None:
        if config.metric not in (None, *PAIR_METRICS, *RANK_METRICS):
            names = ", ".join((*PAIR_METRICS, *RANK_METRICS))
            raise DglsampError(f"--metric {config.metric} does not score links: use one of {names}")

    def read(self, kept: GraphReading) -> GraphReading:
        links = self.links
        last = int(links.all.times[self.nodes[-1]]) if links.are_timed else self.reading.now(links)
        types = kept.types or TypedReading.fit_for_links(
            self.graph.topology,
            links,
            last if self.whole.is_timed else None,
            self.config.scale,
            self.recommends,
        )
        return replace(kept, types=types, links=self.reading)

    def defaults(self) -> dict[str, Any]:
        is_small = self.whole.num_nodes() < _FEW_NODES  # else dropping features would copy many
        return {
            "metric": self.metric,
            "relation": self.links.relation.name,
            "top_k": DEFAULT_K,
            "plain": False,
            **dict.fromkeys(("degree_inputs", "walk_inputs", "layer_norm", "residual"), False),
            "label_hops": 0,
            "encoder": self.config.aggregator == "gat",
            "average": True,
            "hidden": 64,
            "dropout": 0.2,
            "input_dropout": 0.2 if is_small else 0.0,
            "patience": 10 if len(self.nodes) < _FEW_LINKS else 4,
            "lr": 0.01,
            "weight_decay": 0.0,
            "batch_size": 1024,
        }

    def leak_from(self, learnt: Learnt) -> str | None:
        links, is_held_out = self.links, self.codes > TRAIN
        if not links.are_timed:
            return "may have trained on links that are now held out, since they have no times. Keep its store and seed"
        count = np.count_nonzero(links.all.times[is_held_out] <= learnt.until)
        return (
            f"has trained past the times of {count:,} held-out links. Hold out later ones" if count else None
        )

    def prepare(self, model: Model) -> None:
        add_pair_score(model, self.reading, self.config)
        start_embeddings(model, self.links, self._train, self.config.seed)

    def plan(self, per_step: int, ranks: Ranks) -> LinkPlan:
        visible = Paths(self.links, self.graph.topology, self.reading)
        return LinkPlan(
            self.links, self._train, self.nodes, visible, self.reading, per_step, self.config.seed, ranks
        )

    def topology_for(self, examples: LinkStep) -> Topology:
        return examples.paths.graph

    def seeds(self, draw: HostDraw, examples: LinkStep) -> tuple[Any, Targets]:
        pairs, targets = self.negatives.beside(examples.pairs, draw.generator())
        nodes, rows = draw.numbered(np.append(pairs.sources, pairs.targets))
        paths = None if self.config.plain else examples.paths
        inputs = PairInputs.of(
            paths, pairs, rows[: len(rows) // 2], rows[len(rows) // 2 :], examples.counts_walks
        )
        targets |= inputs._asdict() | {"trains_walks": paths is not None and examples.counts_walks}
        return self.graph.seeds_at(nodes, examples.as_of), targets

    def batch(self, draw: HostDraw, blocks: list, targets: Targets | None) -> Batch:
        assert targets is not None
        trains_walks = targets.pop("trains_walks")
        return _LinkBatch(blocks, targets, len(targets["groups"]), trains_walks=trains_walks)

    def loss(self, model: Any, batch: Any) -> torch.Tensor:
        inputs = PairInputs._make(batch.targets[name] for name in PairInputs._fields)
        product, ends, walks = model.pairs(model.encode(batch.blocks, batch.x), inputs)
        loss = self.negatives.loss(product + ends.detach(), batch.targets)
        return (loss + self.negatives.loss(ends + walks, batch.targets)) / 2 if batch.trains_walks else loss

    def split(self, name: str) -> _Split | None:
        if name in self._splits:
            return self._splits[name]
        links, codes, code = self.links, self.codes, SPLIT_CODES[name]
        # In time, a link sees all earlier ones, except that validation never sees the test.
        is_known = codes <= code if links.are_timed else codes < code
        hidden = ~is_known if links.are_timed else ~is_known | (links.given > TRAIN)
        pairs = links.as_asked(np.flatnonzero((codes == code) & links.may_be_asked), self.reading.now(links))
        self._splits[name] = None
        if len(pairs.times):
            held_out = HeldOut(
                links, pairs, Candidates(links, is_known & (not self.reading.repeats)), self.config.top_k
            )
            graph = links.without(hidden) if code == TEST or links.are_timed else self.graph.topology
            self._splits[name] = _Split(held_out, Paths(links, graph, self.reading), pairs.times[0])
        return self._splits[name]

    def score(self, evaluator: Evaluator, split: str) -> Score | None:
        if (own := self.split(split)) is None:
            return None
        model: Any = evaluator.model
        own.evaluator = own.evaluator or evaluator.seeing(self.whole.seeing(own.paths.graph))
        nodes = self.links.end_nodes()
        scorer = ModelScorer(model.pairs, own.paths, nodes, embeddings(own.evaluator, nodes, own.as_of))

        score = LinkScore(None, 0.0, None, own.held_out, scorer)

        def judge() -> tuple[float | None, float, torch.Tensor]:
            loss = self._mixed_loss(scorer, own.held_out.pairs, fits=split == "val" and not self.config.plain)
            return (
                score.of(self.metric).value(self.metric) if np.isfinite(loss) else None,
                loss,
                scorer.score.mix,
            )

        value, loss, mix = evaluator.ranks.from_leader(judge)
        model.pairs.mix.copy_(mix)
        return replace(score, value=value, loss=loss)

    def _mixed_loss(self, scorer: ModelScorer, pairs: Pairs, fits: bool) -> float:
        """The mean over some of the links. With `fits`, the mix is first set to make it least."""
        rng, batches = np.random.default_rng(derive_key("mix")), []
        pairs = self.links.from_both_ends(pairs)
        chosen = pairs.take(rng.permutation(len(pairs.times))[:_MIXED_LINKS])
        order, count = chosen.by_source()[0], len(chosen.times)
        for rows in np.array_split(order, -(-count // _MIXED_PER_BATCH)):
            everyone, targets = self.negatives.beside(chosen.take(rows), rng)
            batches.append((scorer.terms(everyone), {name: view(array) for name, array in targets.items()}))

        def loss(mix: torch.Tensor) -> Any:
            return sum(self.negatives.loss(mixed(terms, mix), targets) for terms, targets in batches)

        if fits and loss(usual := scorer.score.usual_mix()).isfinite():
            scorer.score.mix.copy_(
                _least(lambda mix: loss(mix) + _MIX_PULL * (mix - usual)[:-1].square().sum(), usual)
            )
        return float(loss(scorer.score.mix)) / count

    def scores(self, score: Any) -> dict[str, Any]:
        cut = dict.fromkeys(("recall", "ndcg"), f"@{self.config.top_k}")
        return {
            name + cut.get(name, ""): score.of(name).value(name) for name in (*PAIR_METRICS, *RANK_METRICS)
        }

    def standard_error(self, score: Any) -> float:
        outcome = score.of(self.metric)
        return bootstrap_error(partial(outcome.value, self.metric), outcome.size, outcome.size)

    def standing(self, scaler: Any, val: Any, test: Any) -> dict[str, Any]:
        metric, names = self.metric, PairBaselines(val.scorer.paths).names
        theirs = {
            split: dict(zip(names, one.held_out.outcomes(metric, PairBaselines(one.scorer.paths))))
            if one
            else {}
            for split, one in (("val", val), ("test", test))
        }
        scores = {
            name: {split: found[name].value(metric) if found else None for split, found in theirs.items()}
            for name in names
        }

        def compared(name: str) -> tuple[float, float]:
            ours, other = val.of(metric), theirs["val"][name]
            lead = bootstrap_error(
                lambda rows: ours.value(metric, rows) - other.value(metric, rows), ours.size, ours.size
            )
            return val.value, lead

        return judged(scores, metric, compared if val.value is not None else None)


def _least(objective: Any, start: torch.Tensor) -> torch.Tensor:
    """Where a smooth function of a few numbers is least."""
    from scipy.optimize import minimize

    def with_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            value = objective(tensor := torch.tensor(point, dtype=torch.float32, requires_grad=True))
            return value.item(), torch.autograd.grad(value, tensor)[0].double().numpy()

    found = minimize(
        with_gradient, start.numpy(), jac=True, method="L-BFGS-B", options={"maxfun": 20, "ftol": 1e-5}
    )
    return torch.from_numpy(found.x)
