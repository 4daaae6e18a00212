"""`dglsamp.ingest`: from what the user has to a store."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dglsamp.store.build import Settings, build
from dglsamp.store.errors import DglsampError
from dglsamp.store.sources.detect import read_source
from dglsamp.store.sources.options import Key, TableOptions
from dglsamp.store.workspace import Progress
from dglsamp.store.writer import FeatureOptions


def _located(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _names_a_file(text: str) -> bool:
    path = Path(text).expanduser()
    return path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".parquet", ".npy")


def ingest(
    source: Any = None,
    output: str | os.PathLike | None = None,
    *,
    parts: int | None = None,
    directed: bool = False,
    overwrite: bool = False,
    memory: int | str | None = None,
    seed: int = 0,
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    labels: Any = None,
    src: Key | None = None,
    dst: Key | None = None,
    weight: Key | None = None,
    id: Key | None = None,
    label: Key | Sequence[Key] | None = None,
    split: Key | None = None,
    feature_columns: Key | Sequence[Key] | None = None,
    assignment: Any = None,
    label_separator: str | None = None,
    missing_nodes: str = "error",
    fill_missing: float | None = None,
    header: bool | None = None,
    same_ids: bool = False,
    text_ids: bool = False,
    float16: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write a partitioned store to `output`, and say what it holds and what was read, merged and dropped.

    `source` is a file or folder, a store, a DGLGraph or a SciPy matrix. `edges`, `nodes`, `features` and
    `labels` are paths, Arrow tables, data frames or arrays. A column is a name, a position or "none". The
    other arguments are the options of `dglsamp ingest`; `progress(text, share=None)` hears of each stage.
    """
    if output is None:
        raise DglsampError('Say where the store goes: ingest(source, "my.store").')
    if parts is not None and assignment is not None:
        raise DglsampError("--assignment already sets the partitions. Leave out --parts.")
    is_column = isinstance(assignment, str) and not _names_a_file(assignment)
    options = TableOptions(
        edges=_located(edges),
        nodes=_located(nodes),
        features=_located(features),
        labels=_located(labels),
        src=src,
        dst=dst,
        weight=weight,
        id=id,
        label=label,
        split=split,
        feature_columns=feature_columns,
        assignment=assignment if is_column else _located(assignment),
        label_separator=label_separator,
        missing_nodes=missing_nodes,
        header=header,
        same_ids=same_ids,
        text_ids=text_ids,
    )
    settings = Settings(parts, directed, overwrite, memory, seed, FeatureOptions(float16, fill_missing))
    return build(lambda work: read_source(_located(source), options, work), output, settings, progress)
