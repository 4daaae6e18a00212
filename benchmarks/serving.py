"""New nodes through a Predictor, beside a new ingest: `python -m benchmarks.serving [speed] [tenfold] [agreement]`."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

import dglsamp
from benchmarks import graphs, public
from benchmarks.public import command_for, print_header, print_row

PUBLIC = "cora", "citeseer", "pubmed", "facebook", "tolokers", "actor", "airports"
REQUEST = 5  # nodes


class Tomorrow:
    """A graph whose last `count` nodes come later, without labels."""

    def __init__(self, graph, count):
        self.graph, self.first = graph, len(graph.labels) - count
        self.is_later = np.maximum(graph.src, graph.dst) >= self.first
        self.src, self.dst = graph.src[self.is_later], graph.dst[self.is_later]

    def ingest(self, path, is_whole, **options):
        graph, ids = self.graph, np.arange(len(self.graph.labels) if is_whole else self.first)
        labels, codes = graph.labels[ids], graph.split[ids]
        nodes = {
            "id": ids,
            "label": pa.array(labels, mask=(ids >= self.first) | (labels < 0)),
            "split": pa.array(graphs.SPLITS).take(pa.array(codes, mask=(ids >= self.first) | (codes < 0))),
        }
        ends = (graph.src, graph.dst) if is_whole else (graph.src[~self.is_later], graph.dst[~self.is_later])
        features = None if graph.features is None else graph.features[: len(ids)]
        dglsamp.ingest(output=path, nodes=pa.table(nodes), edges=ends, features=features, **options)
        return path

    def requests(self, size, hub=None):
        """Each has the edges from its nodes to the old ones and among themselves."""
        for first in range(self.first, len(self.graph.labels), size):
            ids = np.arange(first, min(first + size, len(self.graph.labels)))
            is_known = [(ends < self.first) | np.isin(ends, ids) for ends in (self.src, self.dst)]
            own = is_known[0] & is_known[1] & (np.isin(self.src, ids) | np.isin(self.dst, ids))
            src, dst, nodes = self.src[own], self.dst[own], {"id": ids}
            if hub is not None:
                src, dst = np.append(src, ids), np.append(dst, np.full(len(ids), hub))
            if (features := self.graph.features) is not None:
                nodes["features"] = pa.FixedSizeListArray.from_arrays(
                    features[ids].ravel(), features.shape[1]
                )
            yield {"nodes": pa.table(nodes), "edges": pa.table({"src": src, "dst": dst})}


def timed(work, *arguments, **options):
    start, result = time.perf_counter(), work(*arguments, **options)
    return time.perf_counter() - start, result


def agreeing(answers, whole):
    """The share of the answers whose class is that of the `whole` table."""
    found, expected = pa.concat_tables(answers), whole.sort_by("id")
    return np.mean(
        found["prediction"].to_numpy() == expected["prediction"].to_numpy()[found["id"].to_numpy()]
    )


def speed(scale=1):
    print_header(
        "nodes",
        "first opening, s",
        "later, s",
        "ms",
        "slowest tenth",
        "with a hub",
        "its edges",
        "ingest and predict, s",
        "same class",
    )
    graph = graphs.generate("reddit", scale)
    tomorrow = Tomorrow(graph, 100 * REQUEST)
    degrees = np.bincount(np.append(graph.src, graph.dst))[: tomorrow.first]
    with tempfile.TemporaryDirectory() as folder:
        store, run = tomorrow.ingest(Path(folder, "today"), False), Path(folder, "run")
        dglsamp.train(store, output=run, seconds=30, baselines=False)
        (first, _), (later, predictor) = (timed(dglsamp.Predictor, run) for _ in range(2))
        (seconds, answers), (with_hub, _) = (
            zip(*[timed(predictor.predict, **request) for request in list(tomorrow.requests(REQUEST, hub))])
            for hub in (None, degrees.argmax())
        )
        again, whole = timed(
            lambda: dglsamp.predict(run, store=tomorrow.ingest(Path(folder, "all"), True, like=run))
        )
    milliseconds = median(seconds), np.quantile(seconds, 0.9), median(with_hub)
    print_row(
        f"{len(graph.labels):,}",
        f"{first:.1f}",
        f"{later:.1f}",
        *(f"{1000 * one:.1f}" for one in milliseconds),
        f"{degrees.max():,}",
        f"{again:.1f}",
        f"{agreeing(answers, whole):.1%}",
    )


def tenfold():
    speed(10)


def _public_graph(name, count):
    """With `count` of its test nodes last."""
    g = public.store(name)
    last = np.random.default_rng(0).choice(g.split("test").numpy(), count, replace=False)
    order = np.append(np.setdiff1d(np.arange(g.num_nodes()), last), last)
    src, dst = (order.argsort()[ends.numpy()] for ends in g.find_edges(np.arange(g.num_edges())))
    features, codes = g.store.features, g.store.split_codes()[order].astype(np.int8) - 1
    return graphs.Graph(
        src[src < dst],
        dst[src < dst],
        g.store.labels[order],
        None if features is None else features[order],
        codes,
    )


def agreement(names=PUBLIC, count=200):
    print_header("data", "method", "in requests of five", "in one request")
    for name in names:
        tomorrow = Tomorrow(_public_graph(name, count), count)
        for method in ("sage", "cluster"):
            with tempfile.TemporaryDirectory() as folder:
                run, today = Path(folder, "run"), tomorrow.ingest(Path(folder, "today"), False)
                dglsamp.train(today, method, run, seconds=20, baselines=False)
                predictor, shares = dglsamp.Predictor(run), []
                whole = dglsamp.predict(run, store=tomorrow.ingest(Path(folder, "all"), True, like=run))
                for size in (REQUEST, count):
                    shares.append(
                        agreeing([predictor.predict(**one) for one in tomorrow.requests(size)], whole)
                    )
            print_row(name, method, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    command_for(speed, tenfold, agreement)()
