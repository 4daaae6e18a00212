"""Imports run one way, start-up stays light, and kernels compile once."""

import ast
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from dglsamp.cli.main import COMMANDS
from dglsamp.methods import METHODS
from dglsamp.store.dgl_import import import_dgl
from dglsamp.store.errors import DglsampError
from dglsamp.tasks import Task
from tests import graphs

ROOT = Path(__file__).parents[1]
# A part imports only from itself and from earlier rows, so parts that share a row know nothing of each other.
LAYERS = [
    "store compat",
    "config runtime",
    "kernels",
    "graph",
    "ops",
    "features",
    "interop",
    "nn samplers",
    "methods",
    "inference",
    "tasks",
    "prediction",
    "training",
    "comparison",
    "cli",
    "__init__ __main__",
]
ROW_OF = {part: row for row, parts in enumerate(LAYERS) for part in parts.split()}
DGLS_PRIVATE_NAMES = {
    "_node_frames",
    "_edge_frames",
    "_columns",
    "_graph",
    "_gpu_caches",
    "heterograph_index",
    "frame",
}


def sources():
    """The part, the path and the syntax tree of every file."""
    for folder in ("dglsamp", "store", "cli"):
        for path in (ROOT / folder).rglob("*.py"):
            part = path.relative_to(ROOT / folder).with_suffix("").parts[0] if folder == "dglsamp" else folder
            yield part, str(path.relative_to(ROOT)), ast.parse(path.read_text())


def nodes_of(kind):
    return [
        (part, path, node)
        for part, path, tree in sources()
        for node in ast.walk(tree)
        if isinstance(node, kind)
    ]


def imported_parts():
    for part, path, node in nodes_of(ast.Import | ast.ImportFrom):
        for alias in node.names:
            words = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            if words[0] == "dglsamp" and len(words) > 1:
                yield part, path, words[1]


def test_imports_run_one_way():
    imports = list(imported_parts())
    assert {part for part, _, _ in sources()} == set(ROW_OF) and len(imports) > 100
    assert [
        (path, used) for part, path, used in imports if used != part and ROW_OF[used] >= ROW_OF[part]
    ] == []


def test_samplers_models_and_tasks_are_independent():
    pairs = {(part, used) for part, _, used in imported_parts()}
    assert not pairs & {
        ("samplers", "config"),
        ("tasks", "samplers"),
        ("tasks", "methods"),
        ("inference", "samplers"),
    }


def test_the_trainer_names_no_method_and_no_task():
    words = {
        getattr(node, field)
        for kind, field in ((ast.Constant, "value"), (ast.Name, "id"), (ast.Attribute, "attr"))
        for _, path, node in nodes_of(kind)
        if path in ("dglsamp/training/trainer.py", "dglsamp/training/setup.py")
    }
    tasks = {task.__name__ for task in Task.__subclasses__()}
    assert len(tasks) > 1 and "sampler" in words and not words & {*METHODS, *tasks, "unsupervised"}


def test_only_interop_uses_dgls_private_names():
    assert {part for part, _, node in nodes_of(ast.Attribute) if node.attr in DGLS_PRIVATE_NAMES} == {
        "interop"
    }


def test_no_two_classes_share_a_name():
    counts = Counter(node.name for _, _, node in nodes_of(ast.ClassDef))
    assert len(counts) > 50 and [name for name, count in counts.items() if count > 1] == []


def loaded_by(*words):
    errors = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dglsamp", *map(str, words)],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    return {line.rpartition("|")[2].strip() for line in errors.splitlines()}


@pytest.mark.parametrize("words", [[], *([command] for command in COMMANDS)], ids=str)
def test_help_loads_nothing_heavy(words):
    modules = loaded_by(*words, "--help")
    assert "click" in modules and not modules & {"torch", "numba", "dgl", "numpy"}


def test_the_store_needs_neither_torch_nor_dgl(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n2,3\n")
    modules = loaded_by("ingest", "--edges", tmp_path / "edges.csv", "-o", tmp_path / "g")
    assert "pyarrow" in modules and not modules & {"torch", "dgl"}


def test_kernels_compile_once(tmp_path):
    store = graphs.stored(graphs.communities(), tmp_path / "g").store.path
    graphs.dglsamp.train(store, "sage", tmp_path / "first", epochs=1)
    command = [sys.executable, "-m", "dglsamp", "train", store, "--epochs=1", "-o", tmp_path / "second"]
    log = subprocess.check_output(command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, text=True)
    assert "data loaded" in log and "data saved" not in log


def test_a_missing_dgl_is_named_with_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(DglsampError, match=r"pip install .*--python-version 3.12 .* dgl==2.1.0"):
        import_dgl()
