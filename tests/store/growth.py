"""Seeded tables that are cut into today's rows and tomorrow's, and a store's content by id."""

from collections import Counter

import numpy as np
import pandas as pd

from dglsamp.store.format.features import as_matrix
from tests.store import shop

WORDS = ["graph", "store", "node", "edge", "batch", "layer", "model", "label"]


def people(seed, count=60, gaps=0.15):
    """As a German spreadsheet writes them: all text, with decimal commas and the day first."""
    rng = np.random.default_rng(seed)

    def some(values):
        return [str(value) if rng.random() > gaps else "" for value in values]

    return pd.DataFrame(
        {
            "person": [f"p{k}" if k % 3 == 0 else f"{k:03}" if k % 3 == 1 else str(k) for k in range(count)],
            "age": some(rng.integers(18, 80, count)),
            "income": some(rng.choice(["1.500", "2,5", "12.250,75", "3", "0,125"], count)),
            "stamp": (1_700_000_000 + rng.integers(0, 999, count)).astype(str),
            "place": some(f"[{rng.integers(9)}.5, {rng.integers(9)}]" for _ in range(count)),
            "city": some(rng.choice(["Lima", "Oslo", "1.0", "True"], count)),
            "joined": some(f"{rng.integers(1, 20):02}/{rng.integers(1, 13):02}/2023" for _ in range(count)),
            "bio": some(" ".join(rng.choice(WORDS, 5)) for _ in range(count)),
            "phone": [f"47-{number}" for number in rng.permutation(count) + 55_000],
            "label": some(rng.choice(["true", "1.0", "maybe"], count)),
        }
    )


def links(seed, ids, count=200):
    rng = np.random.default_rng(seed)
    ends = {end: rng.choice(ids, count) for end in ("src", "dst")}
    return pd.DataFrame(ends | {"weight": rng.integers(1, 9, count) / 2})


def cut(nodes, edges, id, old):
    """The first `old` nodes with most edges among them, and the rest."""
    is_old = (
        edges.src.isin(nodes[id][:old]) & edges.dst.isin(nodes[id][:old]) & (np.arange(len(edges)) % 5 > 0)
    )
    return (nodes[:old], edges[is_old]), (nodes[old:], edges[~is_old])


def cut_shop(seed):
    """The shop's tables without the last customers, products and orders; the rest; and all."""
    frames = shop.tables(seed)
    customers, rng = frames["customers"], np.random.default_rng(seed)
    customers.loc[(customers.customer_id < 34) & (customers.referrer >= 34).fillna(False), "referrer"] = None
    orders = frames["orders"]
    orders.loc[76:, "placed"] = None  # they take their customers' times
    frames["tags"].loc[38:, "tag"] = 9
    old_orders = orders.order_id[(orders.customer_id < 34) & (orders.order_id < 70)]

    def are_old(table):
        is_old = np.ones(len(table), bool)
        for name in set(table).intersection(["customer_id", "src", "dst"]):
            is_old &= table[name] < 34
        is_old &= table.order_id.isin(old_orders) if "order_id" in table else True
        is_old &= table.tag < 9 if "tag" in table else True
        return is_old & (table.sku.str[1:].astype(int) < 17 if "sku" in table else True)

    masks = {name: are_old(table) for name, table in frames.items()}
    for name in ("lines", "views", "tags", "friends"):
        masks[name] &= rng.random(len(masks[name])) < 0.8
    return *({name: frames[name][masks[name] == side] for name in frames} for side in (True, False)), frames


def rows_of(blocks, count):
    return [tuple(row) for row in as_matrix(blocks, count).tolist()] if blocks else [()] * count


def edges_of(store):
    """For each relation, how often it has each (source id, target id, time, weight, features)."""
    return {
        name: Counter((str(u), str(v), *rest) for v, edges in segments.items() for u, *rest in edges)
        for name, segments in shop.segments_of(store).items()
    }


def nodes_of(ids, blocks, times, dates):
    """{id: (features, time, dates)}"""
    count = len(ids)
    times = [None] * count if times is None else times.tolist()
    dates = np.array(dates, np.int64).reshape(-1, count).T.tolist() if count else []
    return dict(zip(map(str, ids.to_pylist()), zip(rows_of(blocks, count), times, dates)))


def stored_nodes(one, like=None):
    blocks = one.features_like(like.encoding) if like else one.feature_blocks
    return nodes_of(one.ids, blocks, one.times, [] if one.dates is None else one.dates.T)


def _texts(columns, count):
    """Each row's other columns that are not empty."""
    cells = {name: column.to_pylist() for name, column in columns.items()}
    return [
        tuple((name, str(cells[name][row])) for name in sorted(cells) if cells[name][row] not in (None, ""))
        for row in range(count)
    ]


def _labels(one):
    if one.labels is None:
        return [None] * one.num_nodes
    if one.multilabel:
        named = [
            {str(name): flag for name, flag in zip(one.classes, row) if flag} for row in one.labels.tolist()
        ]
    else:
        named = [str(one.classes[label]) if one.classes else label for label in one.labels.tolist()]
    return [label if has else None for label, has in zip(named, one.labelled)]


def graph_of(store):
    """All but partitions and the nodes' splits, in the user's terms."""
    found, everyone = {}, [str(id) for one in store.node_types for id in one.ids.to_pylist()]
    for one in store.node_types:
        rest = zip(_labels(one), _texts(one.other_columns(), one.num_nodes))
        found[one.name] = {id: (*own, *more) for (id, own), more in zip(stored_nodes(one).items(), rest)}
        found[one.name, "names"] = one.feature_names
    for one in store.relations:
        targets, places = (np.concatenate(part) for part in zip(*store.edge_places(one)))
        ends = (
            [everyone[row] for row in rows]
            for rows in (store.indices[places], targets + store.node_types[one.target].first)
        )
        arrays = (
            own[places].tolist() for own in (store.times, store.weights, store.edge_splits) if own is not None
        )
        features, texts = (
            rows_of(one.feature_blocks, one.num_edges),
            _texts(one.other_columns(), one.num_edges),
        )
        found[one.name, "edges"] = Counter(zip(*ends, *arrays, features, texts))
    return found


def places_of(store):
    """{(type, id): (partition, split)}"""
    return {
        (one.name, str(id)): (part, code)
        for one in store.node_types
        for id, part, code in zip(
            one.ids.to_pylist(),
            np.arange(len(store.part_sizes)).repeat(np.diff(one.part_bounds)),
            one.split_codes(),
        )
    }
