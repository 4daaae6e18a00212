"""Which of a folder's files hold the edges, nodes, features and labels, by their names."""

import re
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import is_store
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.files import is_json, npz_keys
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.sqlite import is_database
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema, TableSchema

_WORDS = {
    "edges": "edge edges edgelist link links cites rels relationships adj adjacency adjlist",
    "features": "feature features feat feats attributes attrs embeddings x",
    "labels": "label labels target targets classes y",
    "nodes": "node nodes nodelist vertices content",
}
_NOT_DATA = r"^([._]|readme|licen)|\.(md|rst|py|ipynb|pdf|png|html|yaml|yml|log)$|-(wal|shm|journal)$"
_OR_DRAFT = ". If these are a database's tables, propose its schema with --draft schema.yaml"


def _role(path: Path) -> str | None:
    roles = [role for role, marks in _WORDS.items() if set(marks.split()) & set(names.words(path.name))]
    is_edge_data = "edges" in roles and ("features" in roles or "labels" in roles)
    return "edge data" if is_edge_data else next(iter(roles), None)


def is_data(path: Path) -> bool:
    is_aside = re.search(_NOT_DATA, path.name.lower())
    return not is_aside and (path.is_file() or (bool(_role(path)) and not is_store(path)))


def is_named_for_edges(path: Path) -> bool:
    return _role(path) == "edges" and not is_database(path)


def database_files(folder: Path, may_be_several: bool) -> list[Path]:
    """The folder's tables, if they may be a database. Without `may_be_several`, that is a lone SQLite file."""
    entries = sorted(folder.glob("[!._]*"))
    paths = [path for path in entries if is_data(path)]
    if len(paths) == 1 and is_database(paths[0]):
        return paths
    if not may_be_several or all(path.match("part*.parquet") for path in entries):
        return []
    paths = [path for path in entries if path in paths or _holds_parquet(path)]
    unnamed = [path for path in paths if not _role(path) and not is_json(path) and not npz_keys(path)]
    is_one_graph = any(map(is_named_for_edges, paths)) and any(_role(path) == "nodes" for path in paths)
    return paths if not is_one_graph and (unnamed[1:] or any(map(is_database, unnamed))) else []


def _holds_parquet(path: Path) -> bool:
    """Whether it is one table in many files. Stores and runs have Parquet files too, but also JSON."""
    return path.is_dir() and any(path.rglob("*.parquet")) and not any(path.glob("[!._]*.json"))


def find_files(folder: Path, paths: list[Path], schema: Schema, inputs: InputFiles) -> None:
    """Give the schema the files that it does not name itself, from among the folder's data files."""
    taken = [one.file.resolve() for _, one in schema.tables() if isinstance(one.file, Path)]
    paths, where = [path for path in paths if inputs.shown(path).resolve() not in taken], inputs.shown(folder)
    found = {role: [path for path in paths if _role(path) == role] for role in (*_WORDS, None)}
    unnamed = found.pop(None)
    if paths and all(path.match("part*.parquet") for path in paths):
        found["edges"] = [folder]  # one table in many files
    found["edges"] = found["edges"] or [path for path in unnamed if not is_json(path) and not npz_keys(path)]
    stems = [path.name.split("_")[0] for path in found["edges"]]  # facebook.json beside facebook_edges.csv
    beside = [path for path in unnamed if is_json(path) and path.name.split(".")[0] in stems]
    found["features"] = found["features"] or beside
    if not found["edges"] and not schema.edges:
        raise DglsampError(
            f"{where} is in no known layout, and has no file named for edges. Pass --edges{_OR_DRAFT}."
        )
    for role, candidates in found.items():
        if role and candidates and role not in dict(schema.tables()):
            if candidates[1:]:
                files = listed([path.name for path in candidates])
                other = _OR_DRAFT if unnamed[1:] else ""
                raise DglsampError(f"{where}: the {role} could be in {files}. Choose with --{role}{other}.")
            schema.provide(role, TableSchema(inputs.shown(candidates[0])))
