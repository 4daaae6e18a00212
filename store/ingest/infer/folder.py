"""Which of a folder's files hold the edges, nodes, features and labels, by their names."""

import re
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import is_store
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.files import is_json, npz_keys
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema, TableSchema

_WORDS = {
    "edges": "edge edges edgelist link links cites rels relationships adj adjacency adjlist",
    "features": "feature features feat feats attributes attrs embeddings x",
    "labels": "label labels target targets classes y",
    "nodes": "node nodes nodelist vertices content",
}
_NOT_DATA = r"^([._]|readme|licen)|\.(md|rst|py|ipynb|pdf|png|html|yaml|yml|log)$"


def _role(path: Path) -> str | None:
    roles = [role for role, marks in _WORDS.items() if set(marks.split()) & set(names.words(path.name))]
    is_edge_data = "edges" in roles and ("features" in roles or "labels" in roles)
    return "edge data" if is_edge_data else next(iter(roles), None)


def is_data(path: Path) -> bool:
    is_aside = re.search(_NOT_DATA, path.name.lower())
    return not is_aside and (path.is_file() or (bool(_role(path)) and not is_store(path)))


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
        raise DglsampError(f"{where} is in no known layout, and has no file named for edges. Pass --edges.")
    for role, candidates in found.items():
        if role and candidates and role not in dict(schema.tables()):
            if candidates[1:]:
                files = listed([path.name for path in candidates])
                raise DglsampError(f"{where}: the {role} could be in {files}. Choose with --{role}.")
            schema.provide(role, TableSchema(inputs.shown(candidates[0])))
