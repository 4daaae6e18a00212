"""A file of examples: nodes at times, each perhaps with a label and a split."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest import classes, ids, names, splits
from dglsamp.store.ingest.infer.nodes import label_separator
from dglsamp.store.ingest.node_tables import read_labels, split_codes
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.requests import AS_LISTS, located, request
from dglsamp.store.ingest.schema import NodeSchema, TableSchema
from dglsamp.store.ingest.schema_file import checked
from dglsamp.store.ingest.times import on_scale
from dglsamp.store.ingest.times import store_times as store_times
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType


@dataclass(frozen=True)
class ExampleTable:
    """In the order of the file. A node may appear at many times."""

    node_type: NodeType
    rows: np.ndarray  # int64, within the type
    times: np.ndarray | None  # int64, on the store's scale
    labels: Labels | None
    splits: np.ndarray  # uint8 of SPLIT_CODES; 0 for an example without a label
    given: pa.Table  # `id` and any `time`, to write beside predictions


def usual_column(table: InputTable, name: str, usual: frozenset[str]) -> str | None:
    found = [own] if (own := table.find(name)) else names.among(table.names, usual)
    if found[1:]:
        raise table.fault(f"the {name} could be {listed(found)}. Call one of them {name}.")
    return next(iter(found), None)


def _id_column(table: InputTable, types: list[NodeType]) -> tuple[str, list[NodeType]]:
    """The column, and the types that its name leaves possible."""
    if name := table.find("id") if table.has_header or table.names[1:] else table.names[0]:
        return name, types
    owners: dict[str, list[NodeType]] = {}
    for one in types:
        own = table.find(one.id_column) if one.id_column and table.has_header else None
        for name in [own] if own else [name for name in table.names if names.refers_to(name, one.name)]:
            owners.setdefault(name, []).append(one)
    owners = owners or dict.fromkeys(names.among(table.names, names.ID), types)
    if len(owners) != 1:
        remedy = "Call one of them id" + (
            ", or name the type with --node-type." if owners and types[1:] else "."
        )
        raise table.fault(f"the id could be in {listed(list(owners) or table.names)}. {remedy}")
    return next(iter(owners.items()))


def locate(
    table: InputTable, column: str, types: list[NodeType], times: np.ndarray | None, what: str
) -> tuple[NodeType, np.ndarray]:
    """The one type that the ids and times prove, and their rows in it."""
    written = ids.from_cells(table[column].column, table[column].locate)
    found = {one: ids.find_written(written, one.find) for one in types}
    if not (holders := [one for one in types if (found[one] >= 0).all()]):
        nearest = max(types, key=lambda one: np.count_nonzero(found[one] >= 0))
        unknown = np.flatnonzero(found[nearest] < 0)
        others = " No other type has all the ids either." if types[1:] else ""
        raise DglsampError(
            f"{table.cell(column, unknown[0])}: the store has no {nearest.name} {written[unknown[0]].as_py()!r}. "
            f"It lacks the ids of {len(unknown):,} {what}(s).{others} Remove them, or ingest their nodes."
        )
    existing = [
        one for one in holders if times is None or one.times is None or (one.times[found[one]] <= times).all()
    ]
    if (candidates := existing or holders)[1:]:
        raise table.ambiguous("the type of its ids", [one.name for one in candidates], "--node-type")
    return candidates[0], found[candidates[0]]


def _labels(table: InputTable, schema: TableSchema, kind: str | None, given: np.ndarray | None) -> Labels:
    if (name := usual_column(table, "label", names.LABEL)) is None:
        raise table.fault(f"it has no column called label. Its columns are {listed(table.names)}.")
    own = NodeSchema(**checked({"label_kind": kind}, ""))
    schema.label = [name]
    schema.label_separator = (
        label_separator(table, name, schema) if cells.is_text(table[name].column) else None
    )
    if cells.is_text(table[name].column) and not schema.label_separator:
        distinct = table[name].distinct
        for value in distinct.filter(pc.match_substring(distinct, "|"))[:1]:
            raise table.fault(f"{value.as_py()!r} in {name!r} may be several classes. {AS_LISTS}")
    rows = Nodes(ids.row_numbers(table.height), labels=read_labels(table, schema, own))
    rows.splits = {} if given is None else {splits.GIVEN: given}
    if (labels := classes.settle(rows, own, table.work)) is None:
        raise table.fault(f"its column {name!r} holds no labels.")
    word = table[name].first_word if table[name].kind == "number" else None
    if kind is None and word in labels.classes:
        raise table.fault(
            f"{name!r} has {word!r} among numbers. Correct it, or pass --task classify if it is a class."
        )
    return labels


def _made_split(labels: Labels, named: pa.Array, times: np.ndarray | None, seed: int) -> np.ndarray:
    """By time, or else by node, so that no node's label is both trained on and scored."""
    if (codes := splits.by_time(labels, times)) is not None:
        return codes
    nodes = np.asarray(pc.rank(named, tiebreaker="dense"), np.int64) - 1
    strata = np.full(nodes.max() + 1, -1)
    np.maximum.at(strata, nodes, splits.strata_of(labels))
    return splits.stratified(strata, seed)[nodes]


def refuse_unread(table: InputTable, used: list[str]) -> None:
    """Any of them may be meant as the time, and an answer at the store's end would then hold the future."""
    known = {*used, *names.among(table.names, names.LABEL | names.SPLIT)}
    if others := [name for name in table.names if name not in known and not names.is_row_counter(name)]:
        raise table.fault(
            f"it has no column called time, but has {listed(others)}. Call one of them time, or remove them."
        )


def _read(
    table: InputTable,
    schema: TableSchema,
    store: Store,
    types: list[NodeType],
    kind: str | None,
    with_labels: bool,
) -> ExampleTable:
    column, types = _id_column(table, types)
    times, time = None, usual_column(table, "time", names.TIME if store.time_scale else frozenset())
    if time:
        times = on_scale(table[time].column, table[time].locate, store)
    elif store.time_scale and with_labels:
        raise table.fault("it has no column called time, and the store has times. Give each example one.")
    elif store.time_scale:
        refuse_unread(table, [column])
    node_type, rows = locate(table, column, types, times, "example")
    given = pa.table({"id": node_type.ids.take(rows)} | ({"time": table[time].column} if time else {}))
    if not with_labels:
        return ExampleTable(node_type, rows, times, None, np.zeros(len(rows), np.uint8), given)
    split = usual_column(table, "split", names.SPLIT)
    codes = split_codes(table, split) if split else None
    labels = _labels(table, schema, kind, codes)
    if codes is None or not codes.any():
        codes = _made_split(labels, cells.whole(given["id"]), times, (store.schema or {}).get("seed", 0))
    return ExampleTable(node_type, rows, times, labels, codes * labels.labelled, given)


@contextmanager
def opened(
    source: Any, what: str, usual: Iterable[str], types: list[NodeType]
) -> Iterator[tuple[InputTable, TableSchema]]:
    """A table of `what`, and how it is written. Its first row is a header if it has one of the `usual` names, and
    else data if it has only ids of the `types`."""
    schema, usual = TableSchema(located(source)), list(usual)

    def are_ids(row: list[str]) -> bool:
        return bool(np.any([one.find(pa.array(row)) >= 0 for one in types], 0).all())

    with request([schema.file], usual) as inputs:
        table = inputs.table(schema, what, lambda row: False if are_ids(row) else None)
        if schema.header and not any(map(table.find, usual)) and are_ids(table.names):
            table = inputs.table(schema := TableSchema(schema.file, header=False), what)
        table.refuse_repeated_names()
        if not table.height:
            raise table.fault(f"it has no {what}. Give it a header, and a row for each.")
        yield table, schema


def read_examples(
    source: Any,
    store: Store,
    node_type: str | None = None,
    label_kind: str | None = None,
    with_labels: bool = True,
) -> ExampleTable:
    """`source` is a table or its path, with the columns id, time, label and split; or just one column of ids."""
    types = store.node_types if node_type is None else [store.node_type(node_type)]
    usual = ["id", "time", "label", *(one.id_column for one in types if one.id_column)]
    with opened(source, "examples", [name for name in usual if not name.isdigit()], types) as (table, schema):
        return _read(table, schema, store, types, label_kind, with_labels)
