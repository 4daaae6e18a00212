"""A seeded stand-in for ogbn-mag, which shares its sizes and not its content.

The papers have the nested communities of `benchmarks.graphs`. Every type is laid along that same line, so that
each relation mostly joins nodes that lie near each other, until the ids are shuffled.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks import graphs

NODES = {"paper": 736_000, "author": 1_135_000, "institution": 8_700, "field": 60_000}
EDGES = {
    ("paper", "cites", "paper"): 5_400_000,
    ("author", "writes", "paper"): 7_150_000,
    ("paper", "has_topic", "field"): 7_500_000,
    ("author", "affiliated", "institution"): 1_040_000,
}
FEATURES, CLASSES = 128, 349
_EVEN_SOURCES = ("has_topic", "affiliated")  # no paper has a thousand topics, and no author as many employers


@dataclass(frozen=True)
class Graph:
    """Each type's nodes are 0..n-1. Edges are listed once, without their reverses."""

    edges: dict[tuple[str, str, str], tuple[np.ndarray, np.ndarray]]  # int32 sources and targets
    features: dict[str, np.ndarray]  # float32 [n, FEATURES]
    labels: np.ndarray  # int32 [papers]
    times: np.ndarray | None  # int64 [papers], all different

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in self.features.items()}


def generate(scale: float = 1.0, timed: bool = False, seed: int = 0) -> Graph:
    """With `scale` times the nodes of each type, at the same mean degrees."""
    rng = np.random.default_rng(seed)
    counts = {name: max(2, round(count * scale)) for name, count in NODES.items()}
    papers = counts["paper"]
    levels = graphs.nested_groups(rng, papers, community_size=60)
    ids = {name: rng.permutation(count).astype(np.int32) for name, count in counts.items()}

    edges = {}
    for (source, name, target), size in EDGES.items():
        count = max(1, min(round(size * scale), counts[source] * counts[target] // 8))
        if source == target:
            pairs = graphs.symmetric_pairs(rng, levels, count)
        else:
            pairs = _bipartite_pairs(
                rng, levels, count, counts[source], counts[target], name in _EVEN_SOURCES
            )
        rng.shuffle(pairs)
        edges[source, name, target] = (
            ids[source][pairs // counts[target]],
            ids[target][pairs % counts[target]],
        )

    along_the_line, labels = graphs.inherited_labels(rng, levels, CLASSES), {}
    for name, count in counts.items():  # every type's features hint at the class of the nearest paper
        labels[name] = np.empty(count, np.int32)
        labels[name][ids[name]] = along_the_line[np.arange(count) * papers // count]
    features = {name: graphs.noisy_features(rng, own, CLASSES, FEATURES) for name, own in labels.items()}
    return Graph(edges, features, labels["paper"], rng.permutation(papers) if timed else None)


def _bipartite_pairs(
    rng: np.random.Generator, levels: list[np.ndarray], count: int, sources: int, targets: int, even: bool
) -> np.ndarray:
    """`count` distinct pairs as source * targets + target. A node's share of the line is its weight."""
    length = levels[-1][-1]
    source_stubs = np.arange(sources) if even else graphs.heavy_stubs(rng, sources)
    target_stubs = graphs.heavy_stubs(rng, targets)

    def at(stubs: np.ndarray, places: np.ndarray) -> np.ndarray:
        return stubs.take((places * (len(stubs) / length)).astype(np.int64), mode="clip")

    def draw(size: int, bounds: np.ndarray) -> np.ndarray:
        places = np.sort(rng.random(size)) * length
        group = np.searchsorted(bounds, places, side="right")
        nearby = rng.uniform(bounds[group - 1], bounds[group])
        return at(source_stubs, places) * targets + at(target_stubs, nearby)

    return graphs.distinct_draws(rng, levels, count, draw)


def write(graph: Graph, train: np.ndarray, folder: Path) -> Path:
    """Save its tables, with the papers `train` as the only split. Gives the schema's file."""

    def table(name: str, **columns: np.ndarray) -> str:
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{name}.parquet", use_dictionary=False)
        return f"{name}.parquet"

    schema: dict[str, dict] = {"nodes": {}, "edges": {}}
    for name, count in graph.counts.items():
        columns = {"id": np.arange(count)}
        if name == "paper":
            split = pa.array(np.full(count, "train"), mask=~np.isin(columns["id"], train))
            columns |= {"label": graph.labels, "split": split}
            columns |= {} if graph.times is None else {"time": graph.times}
        np.save(folder / f"{name}.npy", graph.features[name])
        roles = {role: role for role in columns}
        schema["nodes"][name] = {"file": table(name, **columns), "features": f"{name}.npy", **roles}
    schema["nodes"]["paper"]["label_kind"] = "class"  # on a small graph, so many could pass for a count
    for (source, name, target), (src, dst) in graph.edges.items():
        ends = {"src": "src", "src_type": source, "dst": "dst", "dst_type": target}
        schema["edges"][name] = {"file": table(name, src=src, dst=dst), **ends}
    (folder / "schema.yaml").write_text(json.dumps(schema, indent=1))
    return folder / "schema.yaml"
