"""The methods that `--method` names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dglsamp
from dglsamp.config import Config
from dglsamp.methods.base import Epoch, Method
from dglsamp.methods.typed import relation_fanouts
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.nn.model import Model
    from dglsamp.samplers.base import Sampler

_SUBGRAPH_NODES = 8192
_FEW_LABELS = 256  # in a batch; fewer make its gradient noisy


class _NeighbourMethod(Method):
    norm_kind, any_aggregator = "mean", True

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        layers = config.layers
        return {"fanouts": [25, 10] if layers == 2 else [5] * (layers - 2) + [10, 15][-layers:]}


class SageMethod(_NeighbourMethod):
    options = ("batch_size", "fanouts", "relation_fanouts", "neighbours", "replace", "weighted_sampling")
    takes_times = True

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        if config.weighted_sampling and graph.store.weights is None:
            raise DglsampError("--weighted-sampling needs edge weights: ingest the graph with --weight")
        if config.weighted_sampling and config.replace is False:
            raise DglsampError(
                "--weighted-sampling draws with replacement, which keeps the weighted mean unbiased"
            )
        neighbours = "uniform" if config.replace else "latest"
        own = {"replace": config.weighted_sampling, "neighbours": neighbours if graph.is_timed else None}
        return super().defaults(config, graph) | own

    def network(self, config: Config, **shape: Any) -> dglsamp.nn.GNN:
        return dglsamp.nn.GNN(weigh_messages=not config.weighted_sampling, **shape)

    def sampler(self, config: Config, model: Model) -> Sampler:
        prob = "weight" if config.weighted_sampling else None
        reading = getattr(model, "reading", None)
        fanouts = relation_fanouts(config, [one.name for one in reading.relations] if reading else [])
        return dglsamp.SAGESampler(
            fanouts, prob=prob, replace=config.replace, latest=config.neighbours == "latest"
        )


class LABORMethod(_NeighbourMethod):
    sampler_name = "LABORSampler"
    options = ("batch_size", "fanouts", "rounds", "normalise")
    fixed_defaults = {"normalise": True}

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        if config.aggregator != "mean" and (config.rounds or not config.normalise):
            raise DglsampError(
                "--rounds and --no-normalise correct only a sum, so they need --aggregator mean"
            )
        return super().defaults(config, graph)

    def sampler(self, config: Config, model: Model) -> Sampler:
        return dglsamp.LABORSampler(config.sampled_fanouts, rounds=config.rounds, normalise=config.normalise)


class VRGCNMethod(Method):
    sampler_name = "VRGCNSampler"
    options = ("batch_size", "fanouts", "precompute", "norm", "root", "estimator", "stop_gradient")

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        if config.model and config.estimator not in (None, "ns"):
            raise DglsampError("a model of your own keeps no history, so it trains with --estimator ns")
        with_history = "cvd" if config.dropout or config.input_dropout else "cv"
        return {"fanouts": [2], "estimator": "ns" if config.model else with_history}

    def network(self, config: Config, **shape: Any) -> dglsamp.nn.GNN:
        return dglsamp.nn.VRGCN(estimator=config.estimator, stop_gradient=config.stop_gradient, **shape)

    def sampler(self, config: Config, model: Model) -> Sampler:
        return dglsamp.VRGCNSampler(config.sampled_fanouts, norm=model.norm, history=config.estimator != "ns")


class _LayerwiseMethod(Method):
    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        """Enough draws that most rows of a batch get a few neighbours."""
        per_row = min(max(graph.num_edges() / graph.num_nodes(), 2), 4)
        return {"layer_size": int(min(graph.num_nodes(), config.batch_size * per_row))}

    def arguments(self, config: Config, model: Model) -> dict[str, Any]:
        sizes = [config.layer_size] * config.sampled_layers
        return {"layer_sizes": sizes, "norm": model.norm, "keep_destinations": model.reads_destinations}


class FastGCNMethod(_LayerwiseMethod):
    sampler_name = "FastGCNSampler"
    options = ("batch_size", "layer_size", "precompute", "root", "importance", "restricted")

    def sampler(self, config: Config, model: Model) -> Sampler:
        arguments = self.arguments(config, model)
        return dglsamp.FastGCNSampler(importance=config.importance, restricted=config.restricted, **arguments)


class ASGCNMethod(_LayerwiseMethod):
    sampler_name = "ASGCNSampler"
    options = (
        "batch_size",
        "layer_size",
        "precompute",
        "root",
        "variance_weight",
        "attention",
        "skip",
        "self_weight",
    )

    def norm(self, config: Config) -> dglsamp.Norm:
        return dglsamp.Norm(identity=config.self_weight)

    def network(self, config: Config, **shape: Any) -> dglsamp.nn.GNN:
        if config.skip and config.layers < 2:
            raise DglsampError("--skip needs 2 layers or more")
        own: dict[str, Any] = {
            name: getattr(config, name) for name in ("variance_weight", "attention", "skip")
        }
        return dglsamp.nn.ASGCN(**own, **shape)

    def sampler(self, config: Config, model: Model) -> Sampler:
        if not isinstance(model, dglsamp.nn.ASGCN):
            return dglsamp.ASGCNSampler(**self.arguments(config, model))
        sampler = dglsamp.ASGCNSampler(model=model, **self.arguments(config, model))
        sampler.features = model.features
        return sampler


class LADIESMethod(_LayerwiseMethod):
    sampler_name = "LADIESSampler"
    options = ("batch_size", "layer_size", "precompute", "root", "normalise")
    fixed_defaults, norm_kind = {"normalise": False}, "row"

    def sampler(self, config: Config, model: Model) -> Sampler:
        return dglsamp.LADIESSampler(normalise=config.normalise, **self.arguments(config, model))


class ClusterMethod(Method):
    options = ("parts_per_batch", "parts", "random_parts", "diagonal", "root", "precompute")
    fixed_defaults, any_aggregator = {"precompute": False}, True

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        share = min(1 / 2, _SUBGRAPH_NODES / graph.num_nodes())
        return {"parts_per_batch": max(1, round((config.parts or len(graph.parts())) * share))}

    def norm(self, config: Config) -> dglsamp.Norm:
        return dglsamp.Norm("row", config.diagonal)

    def sampler(self, config: Config, model: Model) -> Sampler:
        own: dict[str, Any] = {
            name: getattr(config, name) for name in ("diagonal", "parts", "random_parts", "seed")
        }
        return dglsamp.ClusterSampler(config.sampled_layers, **own)

    def epoch(self, config: Config, graph: dglsamp.Graph, sampler: Sampler, ranks: int) -> Epoch:
        count = sampler.num_items(graph)
        # Each rank takes whole batches: splitting one would cut the edges between its partitions.
        steps = -(-count // (config.parts_per_batch * ranks))
        return Epoch(-(-count // steps) if ranks > 1 else config.parts_per_batch, count)


class FullMethod(Method):
    options = ("batch_size", "precompute", "norm", "root")
    fixed_defaults, any_aggregator = {"precompute": False}, True

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        return {"batch_size": graph.num_nodes()}

    def norm(self, config: Config) -> dglsamp.Norm:
        if config.aggregator == "gat" and config.norm == "gcn":
            return dglsamp.Norm("row")  # the same loops, but no source's degree scales its attention
        return super().norm(config)

    def sampler(self, config: Config, model: Model) -> Sampler:
        return dglsamp.FullSampler(config.sampled_layers, norm=model.norm)


class SAINTMethod(Method):
    sampler_name = "SAINTSampler"
    options = ("mode", "budget", "walk_length", "coverage")
    norm_kind = "mean"

    def _nodes_per_draw(self, config: Config) -> int:
        return {"node": 1, "edge": 2, "walk": config.walk_length + 1}[config.mode]

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        training = len(graph.split("train", None if config.inductive else config.split))
        holds_few_labels = training * _SUBGRAPH_NODES < _FEW_LABELS * graph.num_nodes()
        nodes = min(graph.num_nodes(), _SUBGRAPH_NODES * (2 if holds_few_labels else 1))
        return {"budget": max(1, nodes // self._nodes_per_draw(config))}

    def sampler(self, config: Config, model: Model) -> Sampler:
        own: dict[str, Any] = {name: getattr(config, name) for name in self.options}
        return dglsamp.SAINTSampler(config.sampled_layers, **own)

    def epoch(self, config: Config, graph: dglsamp.Graph, sampler: Sampler, ranks: int) -> Epoch:
        steps = -(-graph.num_nodes() // (config.budget * self._nodes_per_draw(config) * ranks))
        return Epoch(ranks, steps * ranks)
