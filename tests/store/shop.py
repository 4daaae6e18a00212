"""A small seeded shop database, and a typed store's content in the user's own terms."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import yaml

from dglsamp.store.format.features import as_matrix
from dglsamp.store.format.manifest import ALWAYS

START = datetime(2024, 1, 1)
SCHEMA = """
nodes:
  customer: {file: customers.csv, id: customer_id, time: joined, label: churned, keys: {referrer: customer}}
  product: {file: products.csv, id: sku}
  order: {file: orders.csv, id: order_id, time: placed, keys: {customer_id: customer}}
  line: {file: lines.csv, keys: {order_id: order, sku: product}}
  tag: {}
edges:
  viewed: {file: views.csv, src: customer_id, src_type: customer, dst: sku, dst_type: product, time: seen}
  tagged: {file: tags.csv, src_type: product, dst_type: tag}
  knows: {file: friends.csv, src_type: customer, dst_type: customer}
parts: 3
"""


def day(number):
    return START + timedelta(days=int(number))


def microseconds(moment):
    return ALWAYS if moment is None else (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)


def tables(seed=0, size=40):
    """Customers, orders and tags all count from 0, so ids clash between types."""
    rng = np.random.default_rng(seed)

    def days(count, low=0):
        return [day(number) for number in rng.integers(low, 30, count)]

    def skus(count):
        return [f"p{number}" for number in rng.integers(0, size // 2, count)]

    def customers(count):
        return rng.integers(0, size, count)

    frames = {
        "customers": {
            "customer_id": range(size),
            "joined": days(size),
            "referrer": pd.array([None if k % 3 == 0 else (k + 7) % size for k in range(size)], "Int64"),
            "age": np.where(rng.random(size) < 0.2, np.nan, rng.integers(18, 80, size)),
            "city": rng.choice(["Lima", "Oslo", "Rome"], size),
            "churned": rng.choice(["yes", "no"], size),
        },
        "products": {"sku": [f"p{k}" for k in range(size // 2)], "price": rng.integers(1, 99, size // 2) / 4},
        "orders": {
            "order_id": range(2 * size),
            "customer_id": customers(2 * size),
            "placed": days(2 * size),
            "shipped": [None if k % 4 == 0 else moment for k, moment in enumerate(days(2 * size, 20))],
            "total": rng.random(2 * size) * 100,
            "note": [
                " ".join(rng.choice(["gift", "fast", "big", "red", "box", "soon"], 5))
                for _ in range(2 * size)
            ],
        },
        "lines": {
            "order_id": rng.integers(0, 2 * size, 4 * size),
            "sku": skus(4 * size),
            "quantity": rng.integers(1, 4, 4 * size),
        },
        "views": {
            "customer_id": customers(8 * size) // 4,
            "sku": skus(8 * size),
            "seen": days(8 * size, 22),
            "seconds": rng.integers(1, 50, 8 * size),
            "device": rng.choice(["phone", "desk"], 8 * size),
        },
        "tags": {"tag": rng.integers(0, 5, size), "sku": skus(size), "weight": rng.integers(1, 9, size)},
        "friends": {"src": customers(2 * size), "dst": customers(2 * size)},
    }
    return {name: pd.DataFrame(columns) for name, columns in frames.items()}


def write(folder, frames, schema=SCHEMA):
    """Returns the schema's path."""
    folder.mkdir(exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    (folder / "schema.yaml").write_text(
        schema if isinstance(schema, str) else yaml.safe_dump(schema, sort_keys=False)
    )
    return folder / "schema.yaml"


def segments_of(store, like=None):
    """{relation: {target id: [(source id, time, weight, features), ...]}}, from the format's own formula."""
    found, segment = {one.name: {} for one in store.relations}, 0
    everyone = [id for one in store.node_types for id in one.ids.to_pylist()]
    features = {}
    for one in store.relations:
        blocks = one.features_like(like.relations[one.index].encoding) if like else one.feature_blocks
        features[one.name] = iter(
            as_matrix(blocks, one.num_edges).tolist() if blocks else [()] * one.num_edges
        )
    for place, nodes in enumerate(store.node_types):
        for id in nodes.ids.to_pylist():
            for one in (one for one in store.relations if one.target == place):
                found[one.name][id] = [
                    (
                        everyone[store.indices[edge]],
                        None if store.times is None else int(store.times[edge]),
                        None if store.weights is None else float(store.weights[edge]),
                        tuple(next(features[one.name])),
                    )
                    for edge in range(*store.segment_offsets[segment : segment + 2])
                ]
                segment += 1
    assert segment + 1 == len(store.segment_offsets)
    return found


def edges_of(store, name):
    """How often the relation has each (source id, target id, time)."""
    return Counter((u, v, time) for v, edges in segments_of(store)[name].items() for u, time, _, _ in edges)


def times_of(store, name):
    nodes = store.node_type(name)
    return dict(zip(nodes.ids.to_pylist(), nodes.times.tolist()))
