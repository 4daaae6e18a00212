"""One known graph, written in many ways, gives that graph or a refusal, and never another graph."""

import csv
import io

import numpy as np
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ingest
from tests.store.views import edges_of, labels_of, named_features_of, splits_of

SPELLINGS = [
    lambda k: k,
    lambda k: k + 1,
    lambda k: 10**17 + 7 * k,
    lambda k: -k,
    lambda k: f"{k:03}",
    lambda k: f"n{k}",
    lambda k: f"#tag{k}" if k % 2 else str(k),
    lambda k: f'Smith, "{k}"',
    lambda k: f"Zoë no {k}",
    lambda k: f"{k * 1000:,}" if k % 2 else f"x{k}",
    lambda k: f"1.{k}5",
    lambda k: "abcdefgh"[k % 8] + "ijklmnop"[k // 8] + "q",
]
ENDS = [
    ("src", "dst"),
    ("Source", "Target"),
    ("from", "to"),
    ("source_id", "target_id"),
    ("FromNodeId", "ToNodeId"),
]
UNRELATED = {
    "note": lambda rng, n: [f'he said "{k}", then; left\nearly' for k in rng.permutation(n)],
    "start": lambda rng, n: [f"2024-01-{day:02}" for day in rng.integers(1, 5, n)],
    "end": lambda rng, n: rng.integers(2000, 2005, n).tolist(),
    "rank": lambda rng, n: rng.permutation(n).tolist(),
    "order_id": lambda rng, n: (rng.permutation(n) + 5000).tolist(),
    "category": lambda rng, n: rng.choice(["new", "old"], n).tolist(),
    "score": lambda rng, n: (rng.integers(1001, 9999, n) / 1000).tolist(),
    "spare": lambda rng, n: [""] * n,
}


def written(rng, columns, style, may_lack_header):
    extras = rng.choice(list(UNRELATED), rng.integers(0, 4), replace=False).tolist()
    count = len(next(iter(columns.values())))
    has_header = not may_lack_header or rng.random() < 0.8
    columns = columns | {name: UNRELATED[name](rng, count) for name in extras}
    names = rng.permutation(list(columns)).tolist() if has_header else list(columns)
    rows = [[style["number"](columns[name][row]) for name in names] for row in rng.permutation(count)]
    if has_header and rng.random() < 0.2:
        names, rows = ["", *names], [[place, *row] for place, row in enumerate(rows)]
    out = io.StringIO()
    out.write(rng.choice(["", "", "\ufeff", "# made today\n", "Export of May\n\n"]))
    writer = csv.writer(
        out, delimiter=style["separator"], quoting=style["quoting"], lineterminator=style["end"]
    )
    writer.writerows([names] * has_header + rows[:5])
    out.write(rng.choice(["", "", style["end"], "# page 2" + style["end"]]))
    writer.writerows(rows[5:])
    return out.getvalue().encode(), has_header


def attempt(make, tmp_path, seed):
    """Whether the files were read. If so, they gave the graph, and so does their draft."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(12, 60))
    ids = list(map(SPELLINGS[seed % len(SPELLINGS)], range(count)))
    pairs = {
        (ids[u], ids[v]): int(rng.integers(1, 9000)) / 8 for u, v in rng.integers(0, count, (90, 2)) if u != v
    }
    size, label = (
        (rng.integers(-9000, 9000, count) / 8).tolist(),
        rng.choice(["cat", "dog", "eel"], count).tolist(),
    )
    split = rng.choice(["train", "val", "test"], count).tolist()
    separator = str(rng.choice([",", ";", "\t", "|", " "]))
    mark = "," if separator in ";\t" and rng.random() < 0.5 else "."
    style = {
        "separator": separator,
        "quoting": int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])),
        "end": str(rng.choice(["\n", "\r\n"])),
        "number": lambda cell: str(cell).replace(".", mark) if isinstance(cell, float) else cell,
    }
    ends = dict(zip(ENDS[rng.integers(len(ENDS))], map(list, zip(*pairs))))
    edges, has_weights = written(rng, ends | {"weight": list(pairs.values())}, style, True)
    key = str(rng.choice(["id", "ID", "node_id", "paper"]))
    nodes, _ = written(rng, {key: ids, "size": size, "label": label, "split": split}, style, False)
    files = {"edges": tmp_path / f"edges-{seed}.txt", "nodes": tmp_path / f"nodes-{seed}.txt"}
    files["edges"].write_bytes(edges)
    files["nodes"].write_bytes(nodes)
    try:
        store = make(**files, directed=True, parts=1)
    except DglsampError:
        return False
    assert edges_of(store) == (pairs if has_weights else dict.fromkeys(pairs)), seed
    assert {id: row["size"] for id, row in named_features_of(store).items()} == dict(zip(ids, size)), seed
    assert labels_of(store) == dict(zip(ids, label)) and splits_of(store) == dict(zip(ids, split)), seed
    ingest(**files, directed=True, parts=1, draft=tmp_path / f"{seed}.yaml")
    assert make(tmp_path / f"{seed}.yaml").fingerprint == store.fingerprint, seed
    return True


@pytest.mark.parametrize("first", range(0, 240, 60))
def test_the_graph_or_a_refusal(make, tmp_path, first):
    read = [attempt(make, tmp_path, seed) for seed in range(first, first + 60)]
    assert np.mean(read) > 0.75  # refusing everything would pass the rest
