"""Small typed and timed stores, from tables that a test can edit."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import dglsamp

START, DAY = np.datetime64("2024-01-01", "us"), np.timedelta64(86400 * 10**6, "us")


def stored(folder, tables, nodes, edges=None, **options):
    """`nodes` and `edges` are a schema's, less their files: each of `tables` is the file of the type with its name."""
    folder.mkdir(parents=True)
    schema = {"nodes": dict(nodes), "edges": dict(edges or {})}
    for name, table in tables.items():
        pq.write_table(pa.table(table), folder / f"{name}.parquet")
        part = schema["nodes" if name in nodes else "edges"]
        part[name] = part[name] | {"file": f"{name}.parquet"}
    (folder / "schema.yaml").write_text(
        yaml.safe_dump({k: v for k, v in schema.items() if v}, sort_keys=False)
    )
    dglsamp.ingest(folder / "schema.yaml", folder / "store", **options)
    return dglsamp.open(folder / "store")


def shop_tables(seed=0, customers=60, orders=900, days=100):
    """Times are whole days, so that many coincide. Brands have no table, and lines no time of their own."""
    rng = np.random.default_rng(seed)

    def dates(count, low=0, high=days):
        return START + rng.integers(low, high, count) * DAY

    return {
        "customer": {
            "id": np.arange(customers),
            "city": rng.choice(["Lima", "Oslo", "Pune"], customers),
            "upgraded": dates(customers),
        },
        "product": {"id": np.arange(20), "price": rng.lognormal(size=20), "brand": rng.integers(4, size=20)},
        "order": {
            "id": np.arange(orders),
            "customer": rng.integers(customers, size=orders),
            "placed": dates(orders),
            "total": rng.lognormal(size=orders),
            "paid_by": rng.choice(["card", "cash"], orders),
        },
        "line": {
            "id": np.arange(2 * orders),
            "order": rng.integers(orders, size=2 * orders),
            "product": rng.integers(20, size=2 * orders),
        },
        "rates": {
            "src": rng.integers(customers, size=400),
            "dst": rng.integers(20, size=400),
            "at": dates(400),
            "stars": rng.normal(size=400),
        },
    }


def shop(folder, tables, **options):
    nodes = {
        "customer": {"id": "id"},
        "brand": {},
        "product": {"id": "id", "keys": {"brand": "brand"}},
        "order": {"id": "id", "time": "placed", "keys": {"customer": "customer"}},
        "line": {"id": "id", "keys": {"order": "order", "product": "product"}},
    }
    rates = {"src": "src", "src_type": "customer", "dst": "dst", "dst_type": "product", "time": "at"}
    return stored(folder, tables, nodes, {"rates": rates}, **options)


def examples(label_of, customers=60, days=range(20, 100, 5)):
    """Every customer on each of `days`. `label_of` takes their ids and times."""
    ids, times = np.tile(np.arange(customers), len(days)), START + np.repeat(days, customers) * DAY
    return pa.table({"id": ids, "time": times, "label": label_of(ids, times)})


def library_tables(seed=0, authors=400, papers=1200, venues=6):
    """An author's class shows only in the venues of their papers, which have no features."""
    rng = np.random.default_rng(seed)
    field, venue = rng.integers(3, size=authors), rng.integers(venues, size=papers)
    writers = np.repeat(np.arange(authors), 4)
    written = [rng.choice(np.flatnonzero(venue % 3 == field[writer])) for writer in writers]
    return {
        "author": {
            "id": np.arange(authors),
            "age": rng.normal(size=authors),
            "label": np.array(list("abc"))[field],
        },
        "paper": {"id": np.arange(papers), "pages": rng.normal(size=papers), "venue": venue},
        "writes": {"src": writers, "dst": np.array(written)},
    }


def library(folder, tables, **options):
    nodes = {"venue": {}, "author": {"id": "id"}, "paper": {"id": "id", "keys": {"venue": "venue"}}}
    writes = {"src": "src", "src_type": "author", "dst": "dst", "dst_type": "paper"}
    return stored(folder, tables, nodes, {"writes": writes}, **options)
