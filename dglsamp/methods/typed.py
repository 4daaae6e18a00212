"""The options that go with types and times, and those that do not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dglsamp.config import Config, flag
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import Graph

_ONE_TYPE = {
    "model": "its blocks and features come by type: use the samplers in a loop of your own",
    "unsupervised": "its walks do not tell types apart",
    "inductive": "its subgraph would hold one type alone",
    "precompute": "it aggregates one matrix of features",
    "diagonal": "its layers have no self-loops",
    "weighted_sampling": "its means follow the weights already",
}
_CARRY_THE_FUTURE = "degree_inputs", "walk_inputs", "label_hops"


def has_only_edge_layers(graph: Graph) -> bool:
    """Then no relation reads `--aggregator`."""
    return all(relation.timed or relation.encoding for relation in graph.store.relations)


def check_options(graph: Graph, config: Config) -> None:
    """Refuse those that this kind of graph has no use for."""
    path = graph.store.path
    if config.examples and (config.inductive or config.unsupervised):
        raise DglsampError(
            "--inductive and --unsupervised read the store's own labels, so leave --examples out"
        )
    if config.neighbours == "latest" and not graph.is_timed:
        raise DglsampError(f"--neighbours latest needs times, and {path} has none")
    if config.relation_fanouts and not graph.is_typed:
        raise DglsampError(f"{path} has one relation, so use --fanouts")
    if not graph.is_typed:
        return
    refused = {flag(name): why for name, why in _ONE_TYPE.items() if getattr(config, name)}
    if config.aggregator == "gcn":
        refused["--aggregator gcn"] = "a node and its neighbours differ in type"
    if config.aggregator == "gat" and config.encoder is False:
        refused["--no-encoder with gat"] = "attention compares rows of one width"
    if config.aggregator != "mean" and has_only_edge_layers(graph):
        refused[f"--aggregator {config.aggregator}"] = (
            "edges with times or features have a layer of their own"
        )
    if config.sample_on == "device" or config.features_on == "shards":
        refused["--sample-on device" if config.sample_on == "device" else "--features-on shards"] = (
            "they are sampled on the host, with all features at hand"
        )
    if graph.is_timed:
        why = "it reads the whole graph, future and all"
        refused |= {flag(name): why for name in _CARRY_THE_FUTURE if getattr(config, name)}
    for option, why in refused.items():
        cause = (
            f"--task {config.task}"
            if config.predicts_links
            else f"the types, times or edge features of {path}"
        )
        raise DglsampError(f"{option} does not go with {cause}, since {why}")


def relation_fanouts(config: Config, relations: Sequence[str]) -> list[Any]:
    """Each layer's fan-out, with those of `--relation-fanouts` in its place."""
    if not config.relation_fanouts:
        return config.sampled_fanouts
    given = {}
    for part in config.relation_fanouts.split(","):
        name, _, size = map(str.strip, part.rpartition("="))
        if not (size == "-1" or (size.isdecimal() and 0 < int(size) <= 10**6)):
            raise DglsampError(f"--relation-fanouts must read like cites=5,writes=-1, not {part!r}")
        if name not in relations:
            raise DglsampError(
                f"--relation-fanouts names {name!r}, but the relations are {', '.join(relations)}"
            )
        given[name] = int(size)
    return [dict.fromkeys(relations, size) | given for size in config.sampled_fanouts]
