"""Tables that are cut into today's rows and tomorrow's."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import dglsamp


def members(count=240, seed=0, degree=3):
    """A table of nodes with every kind of column and label, and one of weighted edges."""
    rng = np.random.default_rng(seed)
    group, src = np.arange(count) % 3, rng.integers(count, size=degree * count)
    dst = (src + 3 * rng.integers(1, count // 3, len(src)) + (rng.random(len(src)) < 0.1)) % count
    age = 40 + 10 * rng.normal(size=count)
    nodes = {
        "id": [f"m{number}" for number in range(count)],
        "age": age,
        "income": rng.lognormal(group / 2),
        "city": rng.choice(["Lima", "Oslo", "Pune"], count),
        "club": np.array(["chess", "rowing", "choir"])[group],
        "spend": 5 * age + 10 * group + rng.normal(size=count),
        "split": rng.choice(["train", "val", "test"], count, p=[0.5, 0.25, 0.25]),
    }
    ends = {name: pa.array(nodes["id"]).take(rows) for name, rows in (("src", src), ("dst", dst))}
    return pa.table(nodes), pa.table(ends | {"weight": rng.uniform(0.5, 2, len(src))})


def cut(nodes, edges, count):
    """Today's nodes and edges, and those of the last `count` nodes. A few of the new edges join old nodes."""
    later = nodes["id"][-count:].combine_chunks()
    is_new = pc.or_(pc.is_in(edges["src"], later), pc.is_in(edges["dst"], later))
    is_new = pc.or_(is_new, pa.array(np.arange(len(edges)) < 3))
    today = nodes[:-count], edges.filter(pc.invert(is_new))
    return today, (nodes[-count:], edges.filter(is_new))


def ingested(path, tables, **options):
    dglsamp.ingest(output=path, nodes=tables[0], edges=tables[1], **options)
    return path


def joined(today, tomorrow):
    """Tomorrow's rows lack the columns that they do not have."""
    return [pa.concat_tables(both, promote_options="default") for both in zip(today, tomorrow)]


def rows_of(table, ids):
    return table.take(pc.index_in(pa.array(ids).cast(table["id"].type), table["id"].combine_chunks()))


def numbers(table):
    names = [name for name in table.column_names if pa.types.is_floating(table[name].type)]
    assert names
    return np.column_stack([table[name] for name in names])


def assert_alike(found, expected, tolerance=2e-4):
    assert found["id"].to_pylist() == expected["id"].to_pylist()
    np.testing.assert_allclose(numbers(found), numbers(expected), rtol=tolerance, atol=tolerance)
