"""Encodes the time and text columns that a schema names, with encoders fitted on all the nodes."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest.encoders import instants, times, words
from dglsamp.store.ingest.encoders.embeddings import TextModel
from dglsamp.store.ingest.encoders.spelled import spells_label
from dglsamp.store.ingest.infer.copies import COPY, label_copies
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.schema import ENCODED_KINDS, ColumnSchema, Schema
from dglsamp.store.workspace import Workspace


def claim_names(files: dict[str, NodeFile], schema: Schema) -> None:
    """Encoders find their columns by name. So of several with one name, the last that gives features keeps it."""
    owners = {
        name: role
        for role, table in schema.nodes.items()
        for name in table.of_kind("category", *ENCODED_KINDS)
    }
    for role, file in files.items():
        lost = {name for name, owner in owners.items() if owner != role}
        nodes = file.nodes
        nodes.columns = {f"{name}_" if name in lost else name: one for name, one in nodes.columns.items()}
        nodes.features = [one for one in nodes.features if (one.encoder or {}).get("column") not in lost]
        for name in lost.intersection(
            schema.nodes[role].of_kind(*ENCODED_KINDS) if role in schema.nodes else ()
        ):
            schema.nodes[role].columns[name] = ColumnSchema("ignore", why="in another table too")


def read_times(
    name: str,
    column: cells.Column,
    ids: pa.Array,
    where: str,
    schema: Schema,
    earlier_order: str | None = None,
) -> np.ndarray:
    """The column's instants. Completes its `order` in the schema."""
    entry, hint = schema.time_columns().get(name, ColumnSchema("time")), schema.date_order or earlier_order
    found, entry.order = instants.read(
        column, lambda row: f"{where}, column {name!r}, node {ids[row]}", entry.order, hint
    )
    return found


def _is_copy(values: np.ndarray, nodes: Nodes) -> bool:
    return bool(nodes.labels and label_copies(FeatureBlock(values[:, None]), nodes.labels))


def _time_block(
    name: str, nodes: Nodes, where: str, schema: Schema, is_inferred: bool, work: Workspace
) -> FeatureBlock | str:
    """The block, or the reason to leave the column out."""
    try:
        moments = read_times(name, nodes.columns[name], nodes.ids, where, schema)
    except DglsampError as error:
        if not is_inferred:
            raise
        work.note(f"{error} Until then, the column is left out.")
        return "unclear dates"
    if (gaps := moments == instants.NO_TIME).all():
        return "empty"
    if is_inferred and _is_copy(np.where(gaps, np.nan, moments), nodes):
        return COPY
    return times.encode(moments, times.fit(name, moments), where)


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
    nodes: Nodes, schema: Schema, inferred: dict[str, list[str]], work: Workspace
) -> Iterator[FeatureBlock]:
    """A column that gives no feature, or is `inferred` and unclear or the label's copy, is left out in the schema."""
    model = cache(lambda: TextModel(str(schema.text_model))) if schema.text_model else None
    for role, table in schema.nodes.items():
        for name in [*table.of_kind("time"), *table.of_kind("text")]:
            where, is_inferred = table.where(role), name in inferred.get(role, ())
            if table.columns[name].kind == "time":
                result = _time_block(name, nodes, where, schema, is_inferred, work)
            else:
                result = _text_block(name, nodes, where, is_inferred, model, work)
            if isinstance(result, str):
                table.columns[name] = ColumnSchema("ignore", why=result)
            else:
                yield result
