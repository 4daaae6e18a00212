import json
import re

import pytest
from click.testing import CliRunner

from dglsamp.cli.main import COMMANDS, main
from tests import graphs


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return graphs.stored(graphs.communities(), tmp_path_factory.mktemp("cli") / "g").store.path


def test_train_then_predict_print_one_json_object(store, tmp_path):
    options = [
        "--method",
        "vrgcn",
        "--epochs",
        "2",
        "--fanouts",
        "3,3",
        "--no-precompute",
        "--hidden",
        "8",
        "--json",
    ]
    trained = run("train", store, "-o", tmp_path / "run", *options)
    assert {"method", "metric", "val", "test", "epochs", "seconds_per_epoch"} <= json.loads(
        trained.stdout
    ).keys()
    assert "on cpu" in trained.stderr or "on cuda" in trained.stderr
    settings = json.loads((tmp_path / "run/settings.json").read_text())["settings"]
    assert (settings["fanouts"], settings["precompute"], settings["hidden"]) == ([3, 3], False, 8)
    predicted = run("predict", tmp_path / "run", "-o", tmp_path / "out.csv", "--embeddings", "--json")
    assert json.loads(predicted.stdout)["columns"] == 9


def test_compare_ends_with_the_command_that_it_recommends(store, tmp_path):
    shown = run("compare", store, "--methods", "labor", "--seeds", 1, "--epochs", 2, "-o", tmp_path).stdout
    assert shown.splitlines()[-1] == f"dglsamp train {store} --method labor --epochs 2"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train STORE --method cluster --layer-size 5", "--layer-size does not apply to --method cluster"),
        ("train nowhere", "nowhere"),
        ("predict nowhere -o out.csv", "not a trained run"),
        ("compare STORE --methods gat", "unknown method 'gat'"),
    ],
)
def test_a_mistake_is_one_message(store, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    result = run(*words.replace("STORE", str(store)).split(), "--json")
    assert (
        result.exit_code == 1
        and message in result.stderr
        and not result.stdout
        and not list(tmp_path.iterdir())
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_json(command):
    assert "--json" in run(command, "--help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_option_once_and_the_common_ones_first(command):
    text, options = run(command, "--help").stdout, main.get_command(None, command).params
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
    assert sorted(listed) == sorted(["--help", *(one.opts[-1] for one in options if one.opts[-1][0] == "-")])
    assert len(listed) < 12 or (listed[0] == "--output" and "\nOptions:" not in text)
