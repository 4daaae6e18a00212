"""A store's content in the user's own terms, to compare with plain Python."""

import numpy as np

from dglsamp.store.format.features import as_matrix


def ids_of(store):
    return store.ids.to_pylist()


def edges_of(store):
    """{(source id, destination id): weight or None}"""
    ids, found = ids_of(store), {}
    for row, name in enumerate(ids):
        for edge in range(store.indptr[row], store.indptr[row + 1]):
            found[ids[store.indices[edge]], name] = (
                None if store.weights is None else float(store.weights[edge])
            )
    assert len(found) == store.num_edges
    return found


def pairs_of(store):
    return set(edges_of(store))


def both_ways(pairs):
    return {pair for u, v in pairs if u != v for pair in ((u, v), (v, u))}


def features_of(store):
    return dict(zip(ids_of(store), store.features.tolist()))


def named_features_of(store):
    return {id: dict(zip(store.feature_names, row)) for id, row in features_of(store).items()}


def labels_of(store):
    def name(label):
        if store.multilabel:
            return [store.classes[k] for k in np.flatnonzero(label > 0)]
        return store.classes[label] if store.classes else label

    return {id: name(label) for id, label, has in zip(ids_of(store), store.labels, store.labelled) if has}


def splits_of(store, scheme=None):
    ids = ids_of(store)
    return {ids[row]: name for name in ("train", "val", "test") for row in store.split(name, scheme)}


def parts_of(store):
    return dict(zip(ids_of(store), np.arange(len(store.part_bounds) - 1).repeat(np.diff(store.part_bounds))))


def by_id(store, like=None):
    """The features in the order of the ids; with `like`, in that store's encoding, as `predict --store` reads them."""
    blocks = store.features_like(like.encoding) if like else store.feature_blocks
    return as_matrix(blocks, store.num_nodes)[np.argsort(ids_of(store))]


def table_of(**columns):
    """Options for a graph whose nodes 0, 1, ... have these columns."""
    nodes = {"id": range(len(next(iter(columns.values())))), **columns}
    return {"edges": "0,1\n", "nodes": nodes, "label": "label" if "label" in columns else "none", "parts": 1}
