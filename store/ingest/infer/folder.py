"""Which of a folder's files hold the edges, nodes, features and labels, by their names."""

from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import is_store
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.files import is_json, npz_keys
from dglsamp.store.ingest.readers.inputs import Inputs, visible
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema, TableSchema

_WORDS = {
    "edges": "edge edges edgelist link links cites rels relationships adj adjacency adjlist",
    "features": "feature features feat feats attributes attrs embeddings x",
    "labels": "label labels target targets classes y",
    "nodes": "node nodes nodelist vertices content",
}
_NOT_DATA = (".md", ".rst", ".py", ".ipynb", ".pdf", ".png", ".html", ".yaml", ".yml", ".log")


def _role(path: Path) -> str | None:
    words = set(names.words(path.name))
    roles = [role for role, marks in _WORDS.items() if words.intersection(marks.split())]
    if roles[:1] == ["edges"] and {"features", "labels"}.intersection(roles):
        return "edge data"
    return roles[0] if roles else None


def data_files(folder: Path) -> list[Path]:
    def is_data(path: Path) -> bool:
        name = path.name.lower()
        is_aside = name.startswith(("_", "readme", "licen")) or name.endswith(_NOT_DATA)
        return not is_aside and (path.is_file() or (bool(_role(path)) and not is_store(path)))

    return list(filter(is_data, visible(folder)))


def find_files(folder: Path, schema: Schema, inputs: Inputs) -> None:
    """Give the schema the files that it does not name itself."""
    given = {*schema.nodes, *(["edges"] if schema.edges else [])}
    taken = [
        one.file.resolve() for one in (*schema.edges, *schema.nodes.values()) if isinstance(one.file, Path)
    ]
    paths = [path for path in data_files(folder) if inputs.shown(path).resolve() not in taken]
    found = {role: [path for path in paths if _role(path) == role] for role in _WORDS}
    unnamed = [path for path in paths if _role(path) is None]
    if paths and all(path.match("part*.parquet") for path in paths):
        found["edges"] = [folder]  # one table in many files
    found["edges"] = found["edges"] or [path for path in unnamed if not is_json(path) and not npz_keys(path)]
    stems = [path.name.split("_")[0] for path in found["edges"]]  # facebook.json beside facebook_edges.csv
    found["features"] = found["features"] or [
        one for one in unnamed if is_json(one) and one.name.split(".")[0] in stems
    ]
    if not found["edges"] and "edges" not in given:
        files = listed([path.name for path in paths]) or "no data files"
        raise DglsampError(
            f"{inputs.shown(folder)} is in no known layout, and no file in it is named for edges (it has "
            f"{files}). Name a file as SOURCE, or pass --edges."
        )
    for role, candidates in found.items():
        if role not in given and candidates[1:]:
            files = listed([path.name for path in candidates])
            raise DglsampError(
                f"{inputs.shown(folder)}: the {role} could be in {files}. Choose with --{role}."
            )
        if role not in given and candidates:
            schema.provide(role, TableSchema(inputs.shown(candidates[0])))
