"""`dglsamp.ingest`: from what the user has, through a schema, to a store."""

import math
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import SourceGraph
from dglsamp.store.ingest import options, schema_file
from dglsamp.store.ingest.build import Partitioning, build
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.readers.table import Key
from dglsamp.store.ingest.requests import located
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema
from dglsamp.store.progress import Report
from dglsamp.store.workspace import Workspace, parse_memory

if TYPE_CHECKING:
    from dglsamp.store.ingest.database.review import Review

_YAML = (".yaml", ".yml")


def _is_table(source: Any) -> bool:
    if isinstance(source, dict):  # or it is a row
        return not any(isinstance(value, str | int | float) for value in source.values())
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _each(edges: Any) -> list[Any]:
    """A list of paths or tables holds several edge tables. A list of pairs or of rows is one."""
    is_table = [_is_table(one) for one in edges] if isinstance(edges, list) else [False]
    return [] if edges is None else list(map(located, edges if all(is_table) else [edges]))


def _values(given: Any) -> list[str] | None:
    if given is None or given == NONE:
        return given and []
    return (
        given.split(",")
        if isinstance(given, str)
        else list(map(str, given if isinstance(given, Sequence) else [given]))
    )


def _names_a_file(text: str) -> bool:
    path = Path(text).expanduser()
    return path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".parquet", ".npy")


def _write_draft(
    read: Callable[[Workspace], SourceGraph],
    schema: Schema,
    review: "Review",
    path: Path,
    overwrite: bool,
    memory: int,
    progress: Report | None,
) -> dict[str, Any]:
    """Reading the graph completes the schema, and checks it against all the data."""
    if path.exists() and not overwrite:
        raise DglsampError(f"{path} already exists. Pass --overwrite, or choose another --draft.")
    if path.suffix.lower() not in _YAML:
        raise DglsampError(f"End the name of the draft {path} in .yaml.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        work, written = Workspace(Path(scratch), memory, progress), Path(scratch, path.name)

        def write(content: Schema) -> None:
            written.write_text(review.comments() + schema_file.dump(content, path.parent), encoding="utf-8")
            written.replace(path)

        try:
            read(work)
        except DglsampError as error:
            if review.proposal is None:
                raise
            write(review.proposal)  # the remedy may be a change to it
            raise DglsampError(f"{error}\n{path} has the ids, keys and times, for you to edit.") from error
        write(schema)
    return {"draft": str(path), "notes": [], **work.summary}


def ingest(
    source: Any = None,
    output: str | os.PathLike | None = None,
    *,
    draft: str | os.PathLike | None = None,
    like: Any = None,
    append: bool = False,
    parts: int | None = None,
    directed: bool = False,
    overwrite: bool = False,
    memory: int | str | None = None,
    seed: int | None = None,
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    src: Key | None = None,
    dst: Key | None = None,
    weight: Key | None = None,
    time: Key | None = None,
    edge_split: Key | None = None,
    is_link: Key | None = None,
    src_type: str | None = None,
    dst_type: str | None = None,
    id: Key | None = None,
    label: Key | Sequence[Key] | None = None,
    split: Key | Sequence[Key] | None = None,
    feature_columns: Key | Sequence[Key] | None = None,
    assignment: Any = None,
    label_kind: str | None = None,
    label_separator: str | None = None,
    unlabelled: Any = None,
    missing_nodes: str | None = None,
    fill_missing: float | None = None,
    date_order: str | None = None,
    text_model: str | os.PathLike | None = None,
    edge_form: str | None = None,
    feature_form: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    comments: bool | None = None,
    same_ids: bool = False,
    text_ids: bool = False,
    float16: bool = False,
    progress: Report | None = None,
) -> dict[str, Any]:
    """Write a partitioned store to `output`, and say what it holds and what became of every file, row and column.

    `source` is a schema, a file or folder, a store, a DGLGraph, a networkx graph or a SciPy matrix. `edges`,
    `nodes`, `features` and `labels` are paths, Arrow tables, data frames or arrays; `edges` may be a list of
    paths or tables. A column is a name, a position or "none". With `draft`, the schema is written to that file
    and no store is made. With `append`, the tables are added to the store at `output`. The other arguments are
    the options of `dglsamp ingest`, and overrule a schema. `progress(text, share=None)` hears of each stage.
    """
    if output is None and draft is None:
        raise DglsampError("Say where the store goes with -o, or ask for its schema with --draft.")
    for option in (
        name for name, one in dict(draft=draft, like=like, overwrite=overwrite).items() if one and append
    ):
        raise DglsampError(f"--append adds to the store at -o, in that store's way. Leave out --{option}.")
    if parts is not None and assignment is not None:
        raise DglsampError("--assignment already sets the partitions. Leave out --parts.")
    source = located(source)
    is_schema = isinstance(source, Path) and source.suffix.lower() in _YAML and source.name != "meta.yaml"
    schema = schema_file.load(source) if is_schema else Schema(source)
    is_column = isinstance(assignment, int) or (isinstance(assignment, str) and not _names_a_file(assignment))
    text = dict(encoding=encoding, separator=separator, header=header, quotes=quotes, comments=comments)
    columns = dict(
        src=src,
        dst=dst,
        weight=weight,
        time=time,
        edge_split=edge_split,
        is_link=is_link,
        id=id,
        label=label,
        split=split,
        feature_columns=feature_columns,
    )
    rest = dict(decimal=decimal, form=feature_form, label_separator=label_separator)
    told = TableSchema(
        **schema_file.checked(text | columns | rest, ""), part=assignment if is_column else None
    )
    files = dict(nodes=nodes, features=features, labels=labels, assignment=None if is_column else assignment)
    options.give_files(
        schema, _each(edges), {role: located(one) for role, one in files.items() if one is not None}, told
    )
    flags = dict(directed=directed, same_ids=same_ids, text_ids=text_ids, float16=float16)
    options.give_types(schema, src_type, dst_type)
    given: dict[str, Any] = dict(edge_form=edge_form, missing_nodes=missing_nodes, fill_missing=fill_missing)
    given |= dict(parts=parts, seed=seed)
    given |= dict(date_order=date_order, text_model=schema_file.located_model(text_model, Path()))
    for _, table in schema.tables() if date_order else ():
        table.time_order = None
        for name in table.of_kind("time"):
            table.columns[name].order = None
    model = None if like is None else Like.of(like)
    if model:
        model.apply(schema)
    vars(schema).update(
        schema_file.checked(given, "") | {name: True for name, is_on in flags.items() if is_on}
    )
    for one in schema.node_types.values():
        vars(one).update(schema_file.checked(dict(label_kind=label_kind, unlabelled=_values(unlabelled)), ""))
    if schema.fill_missing is not None and not math.isfinite(schema.fill_missing):
        raise DglsampError(f"--fill-missing must be a finite number, not {schema.fill_missing}.")
    partitioning = Partitioning(schema.parts, schema.seed)
    if append and output is not None:
        from dglsamp.store.ingest import appending

        policy = missing_nodes or (schema.missing_nodes if schema.missing_nodes != "error" else None)
        return appending.append(schema, told, output, policy, memory, progress)
    # Loading every layout's reader would take a good part of an append's time.
    from dglsamp.store.ingest.assemble import assemble
    from dglsamp.store.ingest.database import propose
    from dglsamp.store.ingest.database.review import Review

    review = Review()

    def read(work: Workspace) -> SourceGraph:
        propose(schema, told, model, draft is not None, review, work)
        graph = assemble(schema, told, model, work)
        review.summarise(work)
        return graph

    if draft is None:
        assert output is not None
        return build(read, output, partitioning, overwrite, memory, progress)
    return _write_draft(read, schema, review, located(draft), overwrite, parse_memory(memory), progress)
