"""Seeded stand-ins for well-known graphs: `python -m benchmarks.graphs reddit FOLDER`.

They share the originals' sizes, not their content. Degrees are heavy-tailed, communities are nested, uneven
and leaky, and ids are shuffled, so that no code gets locality for free.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv


@dataclass(frozen=True)
class Shape:
    nodes: int
    edges: int  # directed, after symmetrising
    features: int
    classes: int
    split: tuple[float, float, float] | None


SHAPES = {
    "demo": Shape(5_000, 60_000, 16, 5, None),
    "arxiv": Shape(169_000, 2_300_000, 128, 40, (0.54, 0.18, 0.28)),
    "reddit": Shape(233_000, 19_000_000, 602, 41, (0.66, 0.10, 0.24)),
    "products": Shape(2_400_000, 109_000_000, 100, 47, (0.08, 0.02, 0.90)),
}
SPLITS = ("train", "val", "test")
DEMO_CLASSES = ("biology", "chemistry", "economics", "mathematics", "physics")

# The share of edges drawn within a node's community, its district, its region and the whole graph.
REACH = (0.62, 0.18, 0.10, 0.10)
BRANCHING = 8  # communities in a district, and districts in a region, on average
OWN_CLASS = 0.5  # the chance that a community or district does not take the class of the group above it
STRAY_LABELS = 0.12
EDGES_PER_DRAW = 1 << 22


@dataclass(frozen=True)
class Graph:
    """Nodes are 0..n-1. Each undirected pair is listed once, in random order and direction."""

    src: np.ndarray  # int32 [pairs]
    dst: np.ndarray  # int32 [pairs]
    labels: np.ndarray  # int32 [n]
    features: np.ndarray  # float32 [n, features]
    split: np.ndarray | None  # int8 [n], positions in SPLITS


def generate(name: str, scale: float = 1.0, seed: int = 0) -> Graph:
    """The stand-in `name` with `scale` times its nodes, at the same mean degree."""
    shape = SHAPES[name]
    rng = np.random.default_rng(seed)
    degree = shape.edges / shape.nodes
    nodes = max(2, round(shape.nodes * scale))
    levels = nested_groups(rng, nodes, community_size=4 * degree)
    ids = rng.permutation(nodes).astype(np.int32)
    # A tiny graph cannot hold the full degree.
    pairs = symmetric_pairs(rng, levels, count=max(1, round(nodes * min(degree, nodes / 4) / 2)))
    rng.shuffle(pairs)
    low, high = ids[pairs // nodes], ids[pairs % nodes]
    flip = rng.integers(2, size=len(pairs), dtype=bool)

    labels = np.empty(nodes, np.int32)
    labels[ids] = inherited_labels(rng, levels, shape.classes)
    split = None if shape.split is None else rng.choice(3, nodes, p=shape.split).astype(np.int8)
    features = noisy_features(rng, labels, shape.classes, shape.features)
    return Graph(np.where(flip, high, low), np.where(flip, low, high), labels, features, split)


def nested_groups(rng: np.random.Generator, nodes: int, community_size: float) -> list[np.ndarray]:
    """For each entry of REACH, the bounds of its groups. A group is a range until ids are shuffled."""
    bounds = np.arange(nodes + 1)
    levels = []
    for members in (community_size, BRANCHING, BRANCHING):
        below = len(bounds) - 1
        ends = np.cumsum(rng.lognormal(0, 0.9, max(1, round(below / members))))
        bounds = bounds[np.unique(np.r_[0, np.rint(ends / ends[-1] * below).astype(np.int64)])]
        levels.append(bounds)
    return [*levels, np.array([0, nodes])]


def heavy_stubs(rng: np.random.Generator, nodes: int) -> np.ndarray:
    """Each node's number, in order, as often as its heavy-tailed weight says."""
    weight = np.minimum((1 + rng.pareto(1.8, nodes)) * rng.lognormal(0, 0.6, nodes), 2 * np.sqrt(nodes))
    return np.repeat(np.arange(nodes), np.ceil(weight * (16 / weight.mean())).astype(np.int64))


def symmetric_pairs(rng: np.random.Generator, levels: list[np.ndarray], count: int) -> np.ndarray:
    """`count` distinct pairs as low * n + high. Both ends are drawn by a heavy-tailed weight."""
    nodes = levels[-1][-1]
    owner = heavy_stubs(rng, nodes)
    first_stub = np.r_[0, np.cumsum(np.bincount(owner))]

    def draw(size: int, bounds: np.ndarray) -> np.ndarray:
        src = owner[np.sort(rng.integers(len(owner), size=size))]  # sorted, to keep the look-ups in cache
        group = np.searchsorted(bounds, src, side="right")
        start, stop = first_stub[bounds[group - 1]], first_stub[bounds[group]]
        dst = owner[start + (rng.random(size) * (stop - start)).astype(np.int64)]
        return (np.minimum(src, dst) * nodes + np.maximum(src, dst))[src != dst]

    return distinct_draws(rng, levels, count, draw)


def distinct_draws(
    rng: np.random.Generator, levels: list[np.ndarray], count: int, draw: Callable[..., np.ndarray]
) -> np.ndarray:
    """`count` distinct pairs from `draw(size, bounds)`, with each level's share of REACH."""
    pairs = np.empty(0, np.int64)
    while len(pairs) < count:
        wanted = 1.5 * (count - len(pairs)) + 16  # hubs draw many pairs twice
        draws = int(wanted // EDGES_PER_DRAW) + 1
        drawn = (draw(int(wanted * p / draws), b) for p, b in zip(REACH, levels) for _ in range(draws))
        pairs = np.concatenate([pairs, *drawn])
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return np.delete(pairs, rng.choice(len(pairs), len(pairs) - count, replace=False))


def inherited_labels(rng: np.random.Generator, levels: list[np.ndarray], classes: int) -> np.ndarray:
    """Classes are handed down from regions to communities to nodes, each with a chance to differ."""
    nodes = levels[-1][-1]
    labels = np.zeros(nodes, np.int32)
    chances = (1.0, OWN_CLASS, OWN_CLASS, STRAY_LABELS)
    for bounds, chance in zip([*levels[-2::-1], np.arange(nodes + 1)], chances):
        sizes = np.diff(bounds)
        differs = np.repeat(rng.random(len(sizes)) < chance, sizes)
        own = np.resize(rng.permutation(classes), len(sizes))
        labels[differs] = np.repeat(rng.permutation(own), sizes)[differs]
    return labels


def noisy_features(rng: np.random.Generator, labels: np.ndarray, classes: int, width: int) -> np.ndarray:
    """Unit noise around class centres so close that one node's features say little."""
    centres = rng.standard_normal((classes, width), dtype=np.float32)
    centres -= centres.mean(axis=0)
    centres *= 0.7 * np.sqrt(2 * np.log(classes)) / np.linalg.norm(centres, axis=1, keepdims=True)
    features = rng.standard_normal((len(labels), width), dtype=np.float32)
    for start in range(0, len(labels), 8192):
        features[start : start + 8192] += centres[labels[start : start + 8192]]
    return features


def write(name: str, folder: Path, scale: float = 1.0, seed: int = 0) -> None:
    """Save edges.csv, nodes.csv and features.npy. The demo has text ids, and its features in nodes.csv."""
    graph = generate(name, scale, seed)
    folder.mkdir(parents=True, exist_ok=True)
    ids: np.ndarray = np.arange(len(graph.labels))
    if name == "demo":
        ids = np.char.add("paper-", ids.astype(str))
        edges = {"src": ids[graph.src], "dst": ids[graph.dst]}
        nodes = {"id": ids, "label": np.array(DEMO_CLASSES)[graph.labels]}
        nodes |= {f"f{i}": column.round(4) for i, column in enumerate(graph.features.T)}
    else:
        edges = {"src": graph.src, "dst": graph.dst}
        nodes = {"id": ids, "label": graph.labels, "split": pa.array(SPLITS).take(graph.split)}
        np.save(folder / "features.npy", graph.features)
    _write_csv(nodes, folder / "nodes.csv")
    _write_csv(edges, folder / "edges.csv")


def _write_csv(columns: dict[str, np.ndarray], path: Path) -> None:
    unfinished = path.with_suffix(".partial")
    with unfinished.open("wb") as file:
        file.write((",".join(columns) + "\n").encode())  # Arrow would quote the names
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none", batch_size=1 << 16)
        pyarrow.csv.write_csv(pa.table(columns), file, options)
    unfinished.replace(path)


def cached(name: str) -> Path:
    """The folder of a full-size stand-in under build/, written on first use."""
    folder = Path(__file__).parent.parent / "build" / "benchmarks" / name
    if not (folder / "edges.csv").exists():  # written last
        write(name, folder)
    return folder


@click.command()
@click.argument("name", type=click.Choice(list(SHAPES)))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the nodes.")
@click.option("--seed", type=click.IntRange(0), default=0)
def main(name: str, folder: Path, scale: float, seed: int) -> None:
    """Write a generated stand-in graph to FOLDER."""
    write(name, folder, scale, seed)


if __name__ == "__main__":
    main()
