"""Encodes the time and text columns that a schema names, with encoders fitted on all the nodes."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.format.manifest import NEVER
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest.encoders import instants, times, words
from dglsamp.store.ingest.encoders.embeddings import TextModel
from dglsamp.store.ingest.encoders.spelled import spells_label
from dglsamp.store.ingest.infer.copies import COPY, label_copies
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import ENCODED_KINDS, OFF_SCALE, ColumnSchema, NodeSchema, Schema
from dglsamp.store.ingest.times import NUMBERS, are_clocks, has_one_unit, read, without_placeholders
from dglsamp.store.workspace import Workspace


def claim_names(files: dict[str, NodeFile], schema: NodeSchema) -> None:
    """Encoders find their columns by name. So of several with one name, the last that gives features keeps it."""
    owners = {
        name: role
        for role, table in schema.tables.items()
        for name in table.of_kind("category", *ENCODED_KINDS)
    }
    for role, file in files.items():
        lost = {name for name, owner in owners.items() if owner != role}
        nodes = file.nodes
        nodes.columns = {f"{name}_" if name in lost else name: one for name, one in nodes.columns.items()}
        nodes.features = [one for one in nodes.features if (one.encoder or {}).get("column") not in lost]
        for name in lost.intersection(
            schema.tables[role].of_kind(*ENCODED_KINDS) if role in schema.tables else ()
        ):
            schema.tables[role].columns[name] = ColumnSchema("ignore", why="in another table too")


def read_times(
    name: str,
    column: cells.Column,
    ids: pa.Array,
    where: str,
    schema: NodeSchema,
    hint: str | None,
) -> np.ndarray:
    """The column's instants. Completes its `order` in the schema."""
    entry = schema.time_columns().get(name, ColumnSchema("time"))
    found, entry.order = instants.read(
        column, lambda row: f"{where}, column {name!r}, node {ids[row]}", entry.order, hint
    )
    return found


def _is_copy(values: np.ndarray, nodes: Nodes) -> bool:
    return bool(nodes.labels and label_copies(FeatureBlock(values[:, None]), nodes.labels))


def _left_unclear(error: DglsampError, work: Workspace) -> str:
    work.note(f"{error} Until then, the column is left out.")
    return "unclear dates"


def _note_placeholders(
    name: str, column: cells.Column, dates: np.ndarray, where: str, work: Workspace
) -> None:
    if found := pc.unique(cells.text(column.filter(dates == NEVER))).drop_null().sort().to_pylist():
        work.note(f"{where}: cells with {listed(found, 4)} among the dates of {name!r} count as empty.")


def _time_block(
    name: str,
    nodes: Nodes,
    where: str,
    schema: NodeSchema,
    hint: str | None,
    is_inferred: bool,
    work: Workspace,
) -> FeatureBlock | str:
    """The block, or the reason to leave the column out."""
    try:
        moments = read_times(name, nodes.columns[name], nodes.ids, where, schema, hint)
    except DglsampError as error:
        if not is_inferred:
            raise
        return _left_unclear(error, work)
    if (gaps := moments == instants.NO_TIME).all():
        return "empty"
    if is_inferred and _is_copy(np.where(gaps, np.nan, moments), nodes):
        return COPY
    return times.encode(moments, times.fit(name, moments), where)


def read_dates(
    name: str,
    column: cells.Column,
    ids: pa.Array,
    where: str,
    entry: ColumnSchema,
    scale: str,
    hint: str | None,
) -> tuple[np.ndarray, bool]:
    """The column's times, with NEVER for an empty cell, and whether they are on the `scale`. Completes `entry`."""
    column = without_placeholders(column)
    found, own_scale, entry.order = read(
        column, lambda row: f"{where}, column {name!r}, node {ids[row]}", scale == NUMBERS, entry.order, hint
    )
    return found, own_scale in (None, scale) and (scale == NUMBERS or has_one_unit(column))


def take_dates(
    nodes: Nodes,
    own: NodeSchema,
    schema: Schema,
    inferred: dict[str, list[str]],
    wanted: list[str] | None,
    work: Workspace,
) -> None:
    """In a store with times a date stays exact, and is no feature. `wanted` names those of an earlier store."""
    for role, table in own.tables.items():
        for name in (
            table.of_kind("time") if wanted is None else set(table.of_kind("time")).intersection(wanted)
        ):
            where, is_inferred, why = table.where(role), name in inferred.get(role, ()), None
            try:
                dates, fits = read_dates(
                    name,
                    nodes.columns[name],
                    nodes.ids,
                    where,
                    table.columns[name],
                    str(schema.time_scale),
                    schema.date_order,
                )
            except DglsampError as error:
                if not is_inferred:
                    raise
                table.columns[name] = ColumnSchema("ignore", why=_left_unclear(error, work))
                continue
            if wanted is None and are_clocks(dates) and instants.are_times(nodes.columns[name]):
                continue
            if not fits and not is_inferred:
                raise DglsampError(
                    f"{where}: {name!r} is not on the scale of the store's times. Give it another kind."
                )
            if is_inferred:
                is_copy = fits and _is_copy(np.where(dates == NEVER, np.nan, dates), nodes)
                why = COPY if is_copy else None if fits else OFF_SCALE
            if why:
                table.columns[name] = ColumnSchema("ignore", why=why)
            else:
                nodes.dates[name] = dates
                _note_placeholders(name, nodes.columns[name], dates, where, work)
    for name in set(wanted or ()).difference(nodes.dates):
        raise DglsampError(f"The input lacks the dates {name!r}, which --like has.")
    nodes.dates = nodes.dates if wanted is None else {name: nodes.dates[name] for name in wanted}


def _text_block(
    name: str,
    nodes: Nodes,
    where: str,
    is_inferred: bool,
    model: Callable[[], TextModel] | None,
    work: Workspace,
) -> FeatureBlock | str:
    """Likewise. Its words tell whether a text is an id or the label, even if a model then embeds it."""
    column = nodes.columns[name]
    if is_inferred or not model:
        work.report(f"Counting the words of {name!r}")
        block = words.encode(column, words.fit(name, column), where)
        if not block.width:
            return "no word tells its rows apart"
        is_given = np.asarray(cells.text(column).is_valid(), np.float32)
        if is_inferred and nodes.labels and (_is_copy(is_given, nodes) or spells_label(block, nodes.labels)):
            return COPY
    return model().encode(column, model().fit(name), where, work) if model else block


def encode_columns(
    nodes: Nodes, own: NodeSchema, schema: Schema, inferred: dict[str, list[str]], work: Workspace
) -> Iterator[FeatureBlock]:
    """A column that gives no feature, or is `inferred` and unclear or the label's copy, is left out in the schema."""
    model = cache(lambda: TextModel(str(schema.text_model))) if schema.text_model else None
    for role, table in own.tables.items():
        for name in [*table.of_kind("time"), *table.of_kind("text")]:
            if name in nodes.dates:
                continue
            where, is_inferred = table.where(role), name in inferred.get(role, ())
            if table.columns[name].kind == "time":
                result = _time_block(name, nodes, where, own, schema.date_order, is_inferred, work)
            else:
                result = _text_block(name, nodes, where, is_inferred, model, work)
            if isinstance(result, str):
                table.columns[name] = ColumnSchema("ignore", why=result)
            else:
                yield result
