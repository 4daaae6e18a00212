"""The store's file names and its manifest."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError

FORMAT = "dglsamp-store"
VERSION = 2
MANIFEST = "manifest.json"
EXPORT = "dglsamp-export.json"  # describes an export
EXPORT_VERSION = 5  # the newest; see `export_version`
EXPORTED_TIME = "row:time"
EXPORTED_DATE, EXPORTED_COLUMN = (
    "date:",
    "column:",
)  # start the names of a node's dates and an edge's other columns
ENCODERS = "encoders"  # the extension for blocks made from gaps, times and text
TYPES, TIMES, EDGE_FEATURES = "types", "times", "edge_features"
PIECES = "pieces"  # the extension for dense blocks that an append left in two files
EXTENSIONS = (ENCODERS, TYPES, TIMES, EDGE_FEATURES, PIECES)

# In a node type's folder:
IDS = "ids.arrow"
LABELS = "labels.arrow"
LABELLED = "labelled.arrow"
SPLITS = "splits.arrow"
ROW_TIMES = "times.arrow"
DATES = "dates.arrow"

INDPTR = "edges/indptr.arrow"
INDICES = "edges/indices.arrow"
WEIGHTS = "edges/weights.arrow"
EDGE_TIMES = "edges/times.arrow"
EDGE_SPLITS = "edges/splits.arrow"

REVERSE = "rev_"  # starts the name of a relation's reverse
ALWAYS = -(2**63)  # the time of what has none
NEVER = 2**63 - 1  # an empty cell among dates

SPLIT_CODES = {"train": 1, "val": 2, "test": 3}  # 0: in no split

Manifest = dict[str, Any]


def index_dtype(num_nodes: int) -> np.dtype:
    return np.dtype(np.int32 if num_nodes < 2**31 else np.int64)


def split_sizes(codes: np.ndarray) -> dict[str, int]:
    return {name: int(np.count_nonzero(codes == code)) for name, code in SPLIT_CODES.items()}


def node_folder(index: int, types: int) -> str:
    return "nodes" if types == 1 else f"nodes/{index}"


def relation_folder(index: int) -> str:
    return f"edges/{index}"


def table_folder(folder: str) -> str:
    """Where the Parquet files of a node type's or a relation's folder lie."""
    return folder.replace("nodes", "table").replace("edges", "edge-table")


def feature_files(stem: str, kind: str) -> list[str]:
    """A sparse block is a CSR matrix in three files. A dense one may be in PIECES."""
    parts = {"sparse": (".values", ".indices", ".indptr"), PIECES: ("", ".added", ".places")}.get(kind, ("",))
    return [f"{stem}{part}.arrow" for part in parts]


def requirements(encoding: list[dict[str, Any]]) -> list[str]:
    """A reader without encoders would match such features by name, though another graph's mean something else."""
    return [ENCODERS] if any("encoder" in block for block in encoding) else []


def is_exported_sparse(block: dict[str, Any], version: int) -> bool:
    is_wide_category = block["kind"] == "category" and block["width"] > 64
    return block["kind"] == "sparse" or (is_wide_category and version > 2)


def export_version(encoding: list[dict[str, Any]]) -> int:
    """For a store of one type and relation: 2 where that can hold the features, for older readers."""
    is_alike = all(is_exported_sparse(block, 2) == is_exported_sparse(block, 3) for block in encoding)
    return 2 if is_alike and not requirements(encoding) else 3


def damaged(store: Path, fault: str) -> DglsampError:
    return DglsampError(f"The store {store} is damaged: {fault}. Copy it again, or ingest it again.")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def fingerprint(manifest: Manifest) -> str:
    """A hash of all that training can see."""
    arrays = {name: file["sha256"] for name, file in manifest["files"].items() if name.endswith(".arrow")}
    return _digest([manifest["node_types"], manifest["edge_types"], arrays])


def write_manifest(path: Path, manifest: Manifest) -> None:
    body = {key: value for key, value in manifest.items() if key != "checksum"}
    path.write_text(json.dumps({**body, "checksum": _digest(body)}, indent=1), encoding="utf-8")


def is_store(path: Path) -> bool:
    """Whether `path` is a store of any version, even a damaged one."""
    try:
        with open(path / MANIFEST, "rb") as file:
            return f'"{FORMAT}"'.encode() in file.read(256)
    except OSError:
        return False


def read_manifest(store: Path) -> Manifest:
    if not (store / MANIFEST).is_file():
        fault = f"is not a store: it has no {MANIFEST}" if store.exists() else "does not exist"
        raise DglsampError(f"{store} {fault}. Make a store with `dglsamp ingest`.")
    try:
        manifest = json.loads((store / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged(store, f"{MANIFEST} is not valid JSON") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise DglsampError(f"{store} is not a store: its {MANIFEST} belongs to something else.")
    version = manifest.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DglsampError(
            f"The store {store} has format version {version}, newer than the version {VERSION} that this "
            "dglsamp reads. Upgrade dglsamp."
        )
    if manifest.pop("checksum", None) != _digest(manifest):
        raise damaged(store, f"{MANIFEST} does not match its checksum")
    if unknown := [name for name in manifest.get("requires", ()) if name not in EXTENSIONS]:
        raise DglsampError(f"The store {store} needs support for {' and '.join(unknown)}. Upgrade dglsamp.")
    return manifest


def node_types(manifest: Manifest) -> list[dict[str, Any]]:
    """The node types' entries, as the current version writes them."""
    if manifest["version"] > 1:
        return manifest["node_types"]
    entry, features = manifest["node_types"][0], []
    if file := manifest["files"].get("nodes/features.arrow"):
        features = [_format_1_block(file["shape"][1], entry["feature_names"]) | {"file": "nodes/features"}]
    kind = "classes" if entry["multilabel"] else "class"
    has_labels = f"nodes/{LABELS}" in manifest["files"]
    return [entry | {"folder": "nodes", "features": features, "label_kind": kind if has_labels else None}]


def format_1_encoding(store: dict[str, Any]) -> list[dict[str, Any]]:
    """The feature blocks of the store that a run of format 1 describes under "store" in its settings."""
    return [] if store["structure_features"] else [_format_1_block(store["features"], store["feature_names"])]


def _format_1_block(width: int, names: list[str] | None) -> dict[str, Any]:
    """Format 1 kept all features as one dense block."""
    return {"kind": "dense", "width": width} | ({"names": names} if names else {})
