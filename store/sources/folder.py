"""Finds a plain folder's edge, node, feature and label files by their names."""

from dataclasses import replace
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import is_store
from dglsamp.store.sources import names
from dglsamp.store.sources.files import is_json, npz_keys
from dglsamp.store.sources.options import TableOptions
from dglsamp.store.sources.table import listed
from dglsamp.store.workspace import Workspace

_WORDS = {
    "edges": "edge edges edgelist link links cites rels relationships adj adjacency",
    "features": "feature features feat feats attributes attrs embeddings x",
    "labels": "label labels target targets classes y",
    "nodes": "node nodes nodelist vertices content",
}
_NOT_DATA = {"readme", "license", "licence", "md", "rst", "py", "ipynb", "pdf", "png", "html", "yaml", "log"}


def _role(path: Path) -> str | None:
    words = set(names.words(path.name))
    roles = [role for role, marks in _WORDS.items() if words.intersection(marks.split())]
    if roles[:1] == ["edges"] and {"features", "labels"}.intersection(roles):
        return "edge data"
    return roles[0] if roles else None


def data_files(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "_")))
    wanted = (path for path in visible if not _NOT_DATA.intersection(names.words(path.name)))
    return [path for path in wanted if path.is_file() or (_role(path) and not is_store(path))]


def find_files(folder: Path, options: TableOptions, work: Workspace) -> TableOptions:
    """`options`, with the files that it does not give itself."""
    given = [source.resolve() for role in _WORDS if isinstance(source := getattr(options, role), Path)]
    paths = [path for path in data_files(folder) if path.resolve() not in given]
    if options.edges is None and paths[1:] and all(path.match("part*.parquet") for path in paths):
        return replace(options, edges=folder)  # one table in many files
    found = {role: [path for path in paths if _role(path) == role] for role in _WORDS}
    unnamed = [path for path in paths if _role(path) is None]
    if not found["edges"] and options.edges is None:
        found["edges"] = [path for path in unnamed if not is_json(path) and not npz_keys(path)]
    if not found["features"]:  # as in facebook.json beside facebook_edges.csv
        stems = [path.name.split("_")[0] for path in found["edges"]]
        found["features"] = [path for path in unnamed if is_json(path) and path.name.split(".")[0] in stems]
    chosen = {}
    for role, candidates in found.items():
        if getattr(options, role) is None and candidates:
            if len(candidates) > 1:
                files = listed([path.name for path in candidates])
                raise DglsampError(f"{folder}: the {role} could be in {files}. Choose with --{role}.")
            chosen[role] = candidates[0]
    if options.edges is None and "edges" not in chosen:
        files = listed([path.name for path in paths]) or "no data files"
        raise DglsampError(
            f"{folder} is in no known layout, and no file in it is named for edges (it has {files}). Name a "
            "file as SOURCE, or pass --edges."
        )
    work.summary["files"] = {role: path.name for role, path in chosen.items()}
    if unused := [path.name for path in paths if path not in chosen.values()]:
        work.note(f"Not read: {listed(unused)}.")
    return replace(options, **chosen)  # type: ignore[arg-type]
