"""Sums over walks, and the baselines, against dense products."""

import numpy as np
import pytest

from dglsamp.features.paths import Paths, rules_for
from dglsamp.graph.links import Pairs
from dglsamp.kernels.cpu.paths import SEQUELS
from dglsamp.tasks.links.baselines import PairBaselines
from tests.dglsamp.linked import USER_ITEM, adjacency, random_pairs, set_up, stored


def paths_of(path, edges, task="link", **options):
    task = set_up(stored(path, edges, **options), task).task
    return Paths(task.links, task.graph.topology, task.reading)


def both_ways(paths, time, rules=None):
    """[source, target, channel, weighting], from given pairs and from each source's side."""
    sources, targets = (
        kind.first + np.arange(kind.num_nodes) for kind in (paths.links.source, paths.links.target)
    )
    bounds = np.arange(len(sources) + 1) * len(targets)
    near, sums = paths.between(
        sources, np.full(len(sources), time), bounds, np.tile(targets, len(sources)), rules
    )
    given, found = np.zeros((2, len(sources), len(targets), sums.shape[1] // 4, 4))
    given.reshape(-1, sums.shape[1])[near] = sums
    for rows, columns, sums in paths.around(sources, time, rules):
        found[rows, columns] = sums.reshape(len(sums), *found.shape[2:])
    np.testing.assert_allclose(given, found, rtol=1e-5)
    return given


def test_sums_are_products_of_the_adjacency(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.features.paths._ROWS", 50)  # so that they come in pieces
    paths = paths_of(tmp_path / "g", random_pairs(30, 90))
    a, sums = adjacency(paths.graph), both_ways(paths, 0)
    degrees = a.sum(0).clip(1)
    for weighting, factors in enumerate([degrees**0, 1 / degrees, degrees**-0.5, 1 / np.log1p(degrees)]):
        inner = a * factors
        np.testing.assert_allclose(sums[:, :, 0, weighting], inner @ a, rtol=1e-5)
        np.testing.assert_allclose(sums[:, :, 1, weighting], inner @ inner @ a, rtol=1e-5)


def test_a_directed_graph_has_a_sum_for_each_choice_of_directions(tmp_path):
    paths = paths_of(tmp_path / "g", random_pairs(20, 70), directed=True)
    a, sums = adjacency(paths.graph), both_ways(paths, 0)
    assert len(paths.reading.routes) == 4 + 8
    for route, channel in zip(paths.reading.routes, paths.reading.channels):
        expected = np.linalg.multi_dot([np.eye(len(a)), *((a.T, a)[step] for step in route)])
        np.testing.assert_array_equal(sums[:, :, channel, 0], expected)


@pytest.mark.parametrize("directed", [False, True])
def test_only_earlier_edges_count(tmp_path, directed):
    rng = np.random.default_rng(0)
    src = rng.integers(12, size=150)
    edges = {"src": src, "dst": (src + rng.integers(1, 12, 150)) % 12, "time": rng.integers(40, size=150)}
    paths = paths_of(tmp_path / "g", edges, directed=directed)
    for time in (0, 7 * 10**6, 20 * 10**6):
        a, sums = adjacency(paths.graph, time), both_ways(paths, time)
        assert paths.reading.repeats and a.any() == (time > 0)
        for route, channel in zip(paths.reading.routes, paths.reading.channels):
            if SEQUELS in route:
                continue
            expected = np.linalg.multi_dot([np.eye(len(a)), *((a.T, a)[step] for step in route)])
            np.testing.assert_array_equal(sums[:, :, channel, 0], expected)


def test_sequels_are_what_others_took_around_the_same_target(tmp_path):
    """User 0 takes the items 0 to 3 in turn, and user 1 then takes item 1. Item 4 comes too late to count."""
    edges = {"src": [0, 0, 0, 0, 1, 0] + [2] * 14, "dst": [0, 1, 2, 3, 1, *range(4, 19)], "time": range(20)}
    paths = paths_of(tmp_path / "g", edges, parts=1, **USER_ITEM)
    sums = both_ways(paths, 5 * 10**6)[1, :5, -1]
    np.testing.assert_array_equal(sums[:, 0], [1, 1, 1, 1, 0])
    expected = [[1 / 2, 0, 1 / 2], [1, 1, 0], [1 / 2, 1 / 2, 0], [1 / 3, 1 / 3, 0], [0, 0, 0]]
    np.testing.assert_allclose(sums[:, 1:] * 2**0.5, expected, rtol=1e-5)


def test_a_beam_keeps_the_heaviest_nodes_for_the_third_step(tmp_path):
    paths = paths_of(tmp_path / "g", random_pairs(30, 90))
    a = adjacency(paths.graph)
    factors = np.random.default_rng(0).random((2, 40, 1)).repeat(4, 2)
    sums = both_ways(paths, 0, rules_for([(0, 0, 0)], [0], list(factors), beam=3))
    first, second = factors[:, a.sum(0).astype(int), 0]
    weights = (a * first) @ a * second
    ranked = np.sort(weights, 1)
    rows = np.flatnonzero(ranked[:, -3] > 1.13 * ranked[:, -4])
    assert len(rows) > 10
    np.testing.assert_allclose(
        sums[rows, :, 0, 0], (weights * (weights >= ranked[:, -3:-2]) @ a)[rows], rtol=1e-5
    )


@pytest.mark.parametrize("types", [{}, USER_ITEM])
def test_the_baselines_are_their_formulas(tmp_path, types):
    paths = paths_of(tmp_path / "g", random_pairs(25, 120), **types)
    sources, targets = (
        kind.first + np.arange(kind.num_nodes) for kind in (paths.links.source, paths.links.target)
    )
    x = adjacency(paths.graph)[np.ix_(sources, targets)]
    of_source, of_target = x.sum(1, keepdims=True), x.sum(0)
    n = x / np.sqrt(of_source.clip(1) * of_target.clip(1))
    rare = x / np.log(of_target.clip(2))
    common = rare @ x.T @ (x / np.log(of_source.clip(2))) if types else rare @ x
    expected = np.array([np.broadcast_to(of_target, x.shape), common, x @ n.T @ n])
    baselines = PairBaselines(paths)
    np.testing.assert_allclose(baselines.against_all(sources, 0), expected, rtol=1e-5)
    pairs = Pairs(np.tile(sources, len(targets)), targets.repeat(len(sources)), np.zeros(x.size, np.int64))
    np.testing.assert_allclose(
        baselines.of_pairs(pairs), expected.transpose(0, 2, 1).reshape(3, -1), rtol=1e-5
    )


def test_repeating_the_past_prefers_the_latest_partner(tmp_path):
    edges = {"src": [0] * 40, "dst": [1, 1, 2] + [3, 4] * 18 + [5], "time": range(40)}
    paths = paths_of(tmp_path / "g", edges, **USER_ITEM)
    scores = PairBaselines(paths).against_all(np.array([paths.links.source.first]), 3 * 10**6)[-1, 0]
    by_id = dict(zip(paths.links.target.ids.to_pylist(), scores / scores.max()))
    assert by_id == pytest.approx({1: 1 / 3 + 1 / 2, 2: 1, 3: 0, 4: 0, 5: 0})
