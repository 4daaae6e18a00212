"""Imports run one way, start-up stays light, and kernels compile once."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dglsamp.cli.main import COMMANDS
from dglsamp.methods import METHODS
from tests import graphs

ROOT = Path(__file__).parents[1]
# A part imports only from its own level and those before it. Other modules of dglsamp/ are the "core".
LEVELS = ["store", "kernels", "core", "nn", "samplers", "loader", "training", "comparison", "cli"]


def level(module):
    part = module.split(".")[1] if "." in module else "core"
    return LEVELS.index(part if part in LEVELS else "core")


def sources():
    for folder, package in (("dglsamp", "dglsamp"), ("store", "dglsamp.store"), ("cli", "dglsamp.cli")):
        for path in (ROOT / folder).rglob("[!_]*.py"):
            name = ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
            yield name, ast.parse(path.read_text())


def test_imports_run_one_way():
    imports = [
        (name, f"{node.module}.{alias.name}")
        for name, tree in sources()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dglsamp")
        for alias in node.names
    ]
    assert len(imports) > 100 and [pair for pair in imports if level(pair[1]) > level(pair[0])] == []


def test_the_trainer_and_the_loader_test_no_methods_name():
    compared = {
        (name, constant.value)
        for name, tree in sources()
        if level(name) >= LEVELS.index("loader") and "comparison" not in name
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        for constant in ast.walk(node)
        if isinstance(constant, ast.Constant)
    }
    assert compared and not [pair for pair in compared if pair[1] in METHODS]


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
