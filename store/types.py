"""The node types and relations of an open store."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import read_column
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import node_table
from dglsamp.store.format.features import Description, FeatureBlock, as_matrix, feature_names
from dglsamp.store.format.mapped import UNREADABLE, MappedFiles
from dglsamp.store.format.pieces import PiecedRows

if TYPE_CHECKING:
    from dglsamp.store.ingest.schema import Schema, TableSchema


def _meaning(block: Description) -> Description:
    """A block's description, without how one store happens to keep it."""
    return {key: value for key, value in block.items() if key not in ("kind", "file", "filled")}


def _block_summary(block: Description) -> str:
    encoder = block.get("encoder", {})
    made_from = " of ".join(encoder[key] for key in ("kind", "column") if key in encoder)
    return f"{block['width']:,} {block['kind']}" + (made_from and f" ({made_from})")


class _Featured:
    """Rows that have features: the nodes of a type, or the edges of a relation."""

    def __init__(self, mapped: MappedFiles, index: int, entry: dict[str, Any], table: str) -> None:
        self._mapped, self._entry, self._table = mapped, entry, table
        self.path, self.index = mapped.path, index
        self.name: str = entry["name"]
        self.encoding: list[Description] = entry.get("features", [])  # one entry per block of features
        self.num_features: int = sum(block["width"] for block in self.encoding)
        self.schemes: list[str] = entry.get("schemes", [])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._mapped, self.index)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self._entry['count']})"

    @cached_property
    def _schema(self) -> "Schema":
        from dglsamp.store.ingest.schema_file import from_plain

        return from_plain(self._mapped.manifest.get("schema") or {}, Path(), str(self.path))

    def _row_names(self) -> pa.Array:
        """What a message calls each row."""
        return pa.array(np.arange(self._entry["count"]))

    @cached_property
    def feature_blocks(self) -> list[FeatureBlock]:
        """The features as they are stored. Side by side, the blocks are `features`."""
        return [FeatureBlock.described(self._values(block), block, str(self.path)) for block in self.encoding]

    def _pieces(self, files: list[str]) -> PiecedRows:
        first, added, places = map(self._mapped.array, files)
        fits = (
            first.shape[1:] == added.shape[1:]
            and len(first) + len(added) == len(places) == self._entry["count"]
        )
        fits = fits and places.min(initial=0) >= 0 and places.max(initial=-1) < len(places)
        self._mapped.require(fits, f"{files[2]} does not fit the pieces")
        return PiecedRows(first, added, places, files[0])

    def _values(self, block: Description) -> Any:
        if (pieces := fmt.feature_files(block["file"], fmt.PIECES))[1] in self._mapped.files:
            return self._pieces(pieces)
        values, *places = map(self._mapped.array, fmt.feature_files(block["file"], block["kind"]))
        rows = len(places[1]) - 1 if places else len(values)
        self._mapped.require(rows == self._entry["count"], f"{block['file']} has the wrong number of rows")
        fault = f"{block['file']} holds an index out of range"
        if block["kind"] == "category":
            self._mapped.require(
                values.min(initial=0) >= -1 and values.max(initial=-1) < block["width"], fault
            )
        if block["kind"] != "sparse":
            return values
        from scipy.sparse import csr_array

        indices, indptr = places
        self._mapped.require(indices.view(np.uint32).max(initial=0) < block["width"], fault)
        self._mapped.offsets(indptr, len(indices), f"the offsets of {block['file']}")
        return csr_array((values, indices, indptr), (self._entry["count"], block["width"]))

    def features_like(self, encoding: list[Description]) -> list[FeatureBlock]:
        """The features in the `encoding` of another store."""
        from dglsamp.store.ingest.encoders.alike import Recoder  # ingest imports this module
        from dglsamp.store.ingest.schema import NodeSchema

        if list(map(_meaning, encoding)) == list(map(_meaning, self.encoding)):
            return self.feature_blocks
        columns = cache(lambda: node_table.by_given_name(self.other_columns(), self.schemes))
        schema = deepcopy(self._schema)  # reading dates completes it
        own = schema.node_type(self.name) if isinstance(self, NodeType) else NodeSchema()
        recoder = Recoder(
            self.feature_blocks, self._row_names(), str(self.path), columns, own, schema.date_order
        )
        is_flagged = any(block.flagged for block in self.feature_blocks)
        blocks = recoder.like(encoding, lambda block: is_flagged and block.has_gaps)
        return [block.as_stored() for block in blocks]

    @cached_property
    def features(self) -> np.ndarray | None:
        """float32 or float16 [n, F]. Unless that is how they are stored, this builds them in memory."""
        return as_matrix(self.feature_blocks, self._entry["count"]) if self.encoding else None

    @property
    def feature_names(self) -> list[str] | None:
        return feature_names(self.encoding)

    @property
    def feature_type(self) -> str | None:
        dense = (
            fmt.feature_files(one["file"], "dense")[0] for one in self.encoding if one["kind"] == "dense"
        )
        types = {self._mapped.manifest["files"][name]["dtype"] for name in dense}
        return "float16" if "float16" in types else "float32" if self.encoding else None

    @property
    def is_half(self) -> bool:
        """Whether its features are rounded to float16, as sparse ones may be in a wider type."""
        is_asked = isinstance(self, NodeType) and (self._mapped.manifest.get("schema") or {}).get("float16")
        return self.feature_type == "float16" or bool(is_asked)

    def _table_files(self) -> list[pa.Buffer]:
        return [file for name, file in self._mapped.files.items() if name.startswith(f"{self._table}/")]

    def other_columns(self) -> dict[str, pa.ChunkedArray]:
        """The user's columns that are no features or that the features do not hold in full, in row order."""
        files = self._table_files()
        return node_table.other_columns(files, self.schemes) if files else {}

    @cached_property
    def column_names(self) -> list[str]:
        """Those of `other_columns`, as the user's table had them."""
        files = self._table_files()
        names = node_table.other_names(files[0], self.schemes) if files else []
        return list(node_table.by_given_name(dict.fromkeys(names), self.schemes))

    def _feature_info(self) -> dict[str, Any]:
        return {
            "features": self.num_features,
            "feature_type": self.feature_type,
            "feature_blocks": list(map(_block_summary, self.encoding)),
        }


class NodeType(_Featured):
    """The nodes of one type. Its rows count from 0; row v is the store's row `first + v`."""

    def __init__(self, mapped: MappedFiles, index: int) -> None:
        entries = fmt.node_types(mapped.manifest)
        entry = entries[index]
        super().__init__(mapped, index, entry, fmt.table_folder(entry["folder"]))
        self.first: int = sum(one["count"] for one in entries[:index])
        self.num_nodes: int = entry["count"]
        self.label_kind: str | None = entry["label_kind"]  # "class", "classes" or "number"
        self.classes: list[Any] = entry["classes"]
        self.multilabel: bool = self.label_kind == "classes"
        self.timed: bool = self._file(fmt.ROW_TIMES) in mapped.files
        self.date_names: list[str] = entry.get("dates", [])

    def _file(self, name: str) -> str:
        return f"{self._entry['folder']}/{name}"

    def _array(self, name: str) -> np.ndarray:
        return self._mapped.array(self._file(name), self.num_nodes)

    def _row_names(self) -> pa.Array:
        return self.ids

    @cached_property
    def times(self) -> np.ndarray | None:
        """int64 [n]: from when each row exists, or ALWAYS."""
        return self._array(fmt.ROW_TIMES) if self.timed else None

    @cached_property
    def dates(self) -> np.ndarray | None:
        """int64 [n, len(date_names)], with NEVER for an empty cell."""
        return self._array(fmt.DATES) if self.date_names else None

    def dates_like(self, names: list[str]) -> np.ndarray | None:
        """The `dates` that another store calls `names`, even where this one left their columns out."""
        from dglsamp.store.ingest.encoders.columns import read_dates
        from dglsamp.store.ingest.schema import ColumnSchema

        if names == self.date_names or not names:
            return self.dates if names else None
        found = {} if self.dates is None else dict(zip(self.date_names, self.dates.T))
        columns, schema = node_table.by_given_name(self.other_columns(), self.schemes), self._schema
        declared = {
            name: one
            for table in schema.node_type(self.name).tables.values()
            for name, one in table.columns.items()
        }
        for name in set(names).difference(found):
            if name in columns:
                scale, entry = self._mapped.manifest.get("time_scale", "dates"), ColumnSchema("time")
                dates, fits = read_dates(
                    name, columns[name], self.ids, str(self.path), entry, scale, schema.date_order
                )
                found |= {name: dates} if fits else {}
            elif name in declared and declared[name].why == "empty":
                found[name] = np.full(self.num_nodes, fmt.NEVER)
            if name not in found:
                raise DglsampError(
                    f"{self.path} lacks the dates {name!r} of {self.name}. Ingest it with --like."
                )
        return np.stack([found[name] for name in names], axis=1)

    @cached_property
    def id_column(self) -> str | None:
        """What the user's table calls the ids."""
        table = self._schema.node_type(self.name).tables.get("nodes")
        return str(table.id) if table and "id" in table.uses() else None

    @cached_property
    def labels(self) -> np.ndarray | None:
        """By `label_kind`. "class": int32 [n], positions in `classes` or -1. "classes": int8 [n, C] of 0 and 1,
        with -1 where a labelled node's cell is unknown. "number": float64 [n], with NaN for none."""
        if self.label_kind is None:
            return None
        labels = self._array(fmt.LABELS)
        if self.label_kind == "number":
            return labels
        limit = 2 if self.multilabel else len(self.classes)
        self._mapped.require(
            labels.min(initial=0) >= -1 and labels.max(initial=0) < limit,
            f"{self._file(fmt.LABELS)} holds a label out of range",
        )
        return labels.view(np.int8) if self.multilabel else labels

    @cached_property
    def labelled(self) -> np.ndarray:
        """bool [n]."""
        return self._array(fmt.LABELLED).view(np.bool_)

    @cached_property
    def part_bounds(self) -> np.ndarray:
        """int64 [parts+1]. Partition p is the rows from `part_bounds[p]` up to `part_bounds[p+1]`."""
        bounds = np.array(self._entry["part_bounds"], np.int64)
        bounds.flags.writeable = False
        return self._mapped.offsets(bounds, self.num_nodes, "the partition bounds")

    @cached_property
    def ids(self) -> pa.Array:
        """The user's id of each row: int64 or large_string."""
        name = self._file(fmt.IDS)
        try:
            ids = read_column(self._mapped.files[name])
            ids.validate(full=True)
        except UNREADABLE as error:
            raise fmt.damaged(self.path, f"{name} cannot be read ({error})") from error
        as_listed = (str(ids.type), len(ids)) == (
            self._mapped.manifest["files"][name]["dtype"],
            self.num_nodes,
        )
        self._mapped.require(as_listed, f"{name} has the wrong type or length")
        return ids

    @cached_property
    def _find(self) -> Callable[[pa.Array], np.ndarray]:
        from dglsamp.store.ingest.id_index import finder

        return finder(self.ids)

    def find(self, ids: pa.Array) -> np.ndarray:
        """int64: the row of each of the user's ids, or -1. Only the first call reads all the type's ids."""
        return self._find(ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids)

    def split_codes(self, scheme: str | None = None) -> np.ndarray:
        """uint8 [n]: each row's entry of `SPLIT_CODES`, or 0."""
        if scheme is not None and scheme not in self.schemes:
            raise DglsampError(
                f"{self.path} has no split scheme {scheme!r}. It has: {', '.join(self.schemes)}."
            )
        return self._array(fmt.SPLITS)[:, 0 if scheme is None else self.schemes.index(scheme)]

    def split(self, name: str, scheme: str | None = None) -> np.ndarray:
        """The rows of "train", "val" or "test", as ascending int64."""
        if name not in fmt.SPLIT_CODES:
            raise DglsampError(f"There is no split {name!r}. Use one of: {', '.join(fmt.SPLIT_CODES)}.")
        return np.flatnonzero(self.split_codes(scheme) == fmt.SPLIT_CODES[name])

    def description(self) -> dict[str, Any]:
        keys = ("name", "encoding", "date_names", "timed", "label_kind", "classes", "multilabel")
        return {key: getattr(self, key) for key in keys}

    def _class_counts(self) -> np.ndarray:
        if self.labels is None or not self.classes:
            return np.empty(0)
        if self.multilabel:
            return np.count_nonzero(self.labels > 0, axis=0)
        return np.bincount(self.labels[self.labelled], minlength=len(self.classes))

    def info(self) -> dict[str, Any]:
        return self._feature_info() | {
            "label_kind": self.label_kind,
            "classes": len(self.classes),
            "class_counts": dict(zip(map(str, self.classes), self._class_counts().tolist())),
            "multilabel": self.multilabel,
            "labelled": int(np.count_nonzero(self.labelled)),
            "split": {name: len(self.split(name)) for name in fmt.SPLIT_CODES},
            "schemes": self.schemes,
        }


class Relation(_Featured):
    """The edges of one type. Its features have one row per edge, in the order of the store's `indices`."""

    def __init__(self, mapped: MappedFiles, index: int) -> None:
        entries = mapped.manifest["edge_types"]
        entry = entries[index]
        super().__init__(mapped, index, entry, fmt.table_folder(fmt.relation_folder(index)))
        types = [one["name"] for one in mapped.manifest["node_types"]]
        self.source, self.target = types.index(entry["source"]), types.index(entry["target"])
        self.reverse: int | None = None if entry["directed"] else index
        if "reverse" in entry:
            self.reverse = [one["name"] for one in entries].index(entry["reverse"])
        self.num_edges: int = entry["count"]
        self.weighted: bool = entry.get("weighted", fmt.WEIGHTS in mapped.files)
        self.timed: bool = entry.get("timed", False)  # its table has a time of its own
        self.split_sizes: dict[str, int] | None = entry.get("split")  # edges per split, if its table gave any

    def tables(self) -> "list[TableSchema]":
        """What the schema says of the tables that it was read from. A made reverse has none."""
        schema = self._schema
        own = schema.edge_types.get(self.name) if schema.is_relational else schema.edge_type(self.name)
        return own.tables if own else []

    def description(self) -> dict[str, Any]:
        keys = ("name", "source", "target", "reverse", "timed", "weighted", "encoding")
        return {key: getattr(self, key) for key in keys}

    def info(self) -> dict[str, Any]:
        return {
            "edges": self.num_edges,
            "weighted": self.weighted,
            "timed": self.timed,
            **({"split": self.split_sizes} if self.split_sizes else {}),
        } | self._feature_info()
