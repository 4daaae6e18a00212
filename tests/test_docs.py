"""The manual's commands and snippets run, and its links lead somewhere."""

import json
import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

import dglsamp
from benchmarks import graphs
from dglsamp.cli.main import main
from dglsamp.methods import METHODS
from tests.graphs import communities, stored

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """A folder as `make demo` leaves it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    graphs.write("demo", tmp_path / "demo", 0.2)
    run(re.findall(r"\$\(BIN\)/(dglsamp .*)", (ROOT / "Makefile").read_text()))
    assert (tmp_path / "demo/predictions.csv").read_text().count("\n") > 900


def run(commands):
    assert commands
    for command in commands:
        result = CliRunner().invoke(main, shlex.split(command, comments=True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{command}: {result.output}"


@pytest.mark.usefixtures("demo")
def test_the_commands_and_snippets_run():
    for page in (
        "README.md",
        "docs/schema.md",
        "docs/training.md",
        "docs/multi-gpu.md",
        "docs/tune.md",
        "docs/links.md",
    ):
        run(
            [
                line
                for block in blocks(page, "sh")
                for line in block.splitlines()
                if line.startswith("dglsamp ")
            ]
        )
    for page in ("README.md", "docs/python.md"):
        names = {}
        for block in blocks(page, "python"):
            exec(block, names)
        assert len(names["output_nodes"])
    names = {}
    exec(blocks("docs/scores.md", "python")[0], names)
    assert names["result"]["epochs"] == 3
    exec(blocks("docs/serving.md", "python")[0], names)
    assert names["answer"]["id"].to_pylist() == ["new"]
    exec(blocks("docs/store-format.md", "python")[0], names)
    assert names["indices"].max() == len(names["nodes"]) - 1


def test_the_shop_goes_from_a_database_to_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, *commands = "".join(blocks("docs/database.md", "sh")).splitlines()
    monkeypatch.setattr("sys.argv", script.split()[1:])
    runpy.run_path(ROOT / script.split()[1], run_name="__main__")
    run([command + " --epochs 10" * command.startswith("dglsamp train") for command in commands])
    assert "time: placed_at" in Path("shop/schema.yaml").read_text()
    assert json.loads(Path("shop/run/result.json").read_text())["beats_baselines"]
    assert Path("shop/risk.csv").read_text().count("\n") == 1001
    names = {}
    exec(blocks("docs/database.md", "python")[0], names)
    assert len(names["ages"]) and names["ages"].min() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)", page.read_text()):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / target if target else page).read_text(), re.MULTILINE
        )
        assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_extensions_of_the_architecture_page_train(tmp_path, monkeypatch):
    names = {}
    for module in ("samplers.base", "methods.base", "nn.layers", "tasks.supervised"):
        names |= vars(import_module(f"dglsamp.{module}"))
    for snippet in blocks("docs/architecture.md", "python"):
        exec(snippet, names)
    monkeypatch.setitem(METHODS, "one", names["OneMethod"]())
    monkeypatch.setattr(
        "dglsamp.nn.model.PoolConv",
        lambda i, o, bias, width, weigh: names["MaxConv"](i, o, bias, width, width, weigh),
    )
    g = stored(communities(noise=0.5), tmp_path / "g")
    assert dglsamp.train(g, "one", tmp_path / "run", aggregator="pool", epochs=20)["test"] > 0.7
    monkeypatch.setattr("dglsamp.training.setup.task_for", lambda config: names["Degrees"])
    dglsamp.train(g, "one", tmp_path / "odd", epochs=1, batch_size=8)
    assert set(dglsamp.predict(tmp_path / "odd")["prediction"].to_pylist()) <= {0, 1}
