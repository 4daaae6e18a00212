"""`ingest`, `info`, `verify` and `export` as a user runs them."""

import inspect
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dglsamp.cli import ingest as ingest_command
from dglsamp.cli.main import main
from dglsamp.store.ingest import ingest


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text("src,dst\na,b\nb,c\nc,d\nd,c\na,a\n")
    (tmp_path / "nodes.csv").write_text("id,size,label\na,0.5,x\nb,1.5,y\nc,2.5,x\nd,3.5,y\n")
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_from_tables_to_an_export_and_back(run):
    summary = json.loads(run("ingest --edges edges.csv --nodes nodes.csv -o a --parts 2 --json").stdout)
    assert [summary[key] for key in ("edge_rows_read", "self_loops_dropped", "repeats_merged")] == [5, 1, 1]
    info = json.loads(run("info a --json").stdout)
    assert [info[key] for key in ("nodes", "edges", "parts", "features", "classes")] == [4, 6, 2, 1, 2]
    assert info["edge_cut"] == pytest.approx(1 / 3) and info.items() <= summary.items()
    assert json.loads(run("verify a --json").stdout)["ok"]
    assert json.loads(run("export a -o parquet --json").stdout)["edges"] == 6
    assert json.loads(run("ingest parquet -o b --json").stdout)["fingerprint"] == info["fingerprint"]


def test_an_append_accounts_for_its_rows(run, tmp_path):
    run("ingest . -o a")
    (tmp_path / "edges.csv").write_text("src,dst\na,b\ne,a\n")
    (tmp_path / "nodes.csv").write_text("id,size,label\na,0.5,x\ne,4,z\n")
    words = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "dglsamp",
        "ingest",
        ".",
        "--append",
        "-o",
        "a",
        "--json",
    ]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    keys = ("nodes", "new_nodes", "node_rows_merged", "new_edges", "repeats_merged", "new_labels", "appends")
    assert [json.loads(done.stdout)[key] for key in keys] == [5, 1, 1, 2, 1, 1, 1]
    assert " pandas.core" not in done.stderr
    assert "already has all of this" in run("ingest --append --nodes nodes.csv -o a").stdout


def test_gaps_dates_and_text(run, tmp_path):
    rows = "a,1.5,01/02/2020,red fox\nb,,03/02/2020,red hen\nc,2.5,,old fox\nd,3.5,04/02/2020,\n"
    (tmp_path / "nodes.csv").write_text("id,size,day,note\n" + rows)
    said = run("ingest . -o a --label none --date-order dmy").stdout
    assert "features 'size'; time features 'day'; text features 'note'" in said
    blocks = ["1 dense", "1 dense (gaps)", "11 dense (time of day)", "2 dense (words of note)"]
    assert json.loads(run("info a --json").stdout)["feature_blocks"] == blocks


def test_the_summary_says_what_each_column_became(run):
    assert "nodes.csv: id 'id'; label 'label'; features 'size'." in run("ingest . -o a").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ingest -o a", "Give the edges once"),
        ("ingest absent.csv -o a", "absent.csv does not exist"),
        ("ingest edges.csv -o nodes.csv --overwrite", "not a store"),
        ("ingest edges.csv -o a --label kind", "Pass one with --nodes"),
        ("ingest . -o a --label kind", "no column 'kind' for --label"),
        ("ingest . -o a --memory much", "--memory"),
        ("info .", "not a store"),
        ("verify absent", "does not exist"),
        ("export absent -o out", "does not exist"),
    ],
)
def test_a_mistake_is_a_message(run, tmp_path, line, message):
    result = run(line + " --json")
    assert result.exit_code == 1 and message in result.stderr and not result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edges.csv", "nodes.csv"]


def test_the_command_and_the_function_take_the_same_options():
    options = {option.name for option in ingest_command.command.params} - {"as_json"}
    assert options == set(inspect.signature(ingest).parameters) - {"progress"}


def test_the_commands_load_nothing_heavy():
    code = (
        "import sys, dglsamp.cli.ingest, dglsamp.cli.info, dglsamp.cli.verify, dglsamp.cli.export;"
        "print({'numpy', 'numba', 'torch', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_small_graph_does_not_load_numba(run):
    code = (
        "import atexit, sys; atexit.register(lambda: print('numba' in sys.modules));"
        "from dglsamp.cli.main import run; run()"
    )
    with open("numbers.csv", "w") as file:
        file.write("src,dst\n1,2\n2,3\n")
    command = [sys.executable, "-c", code, "ingest", "numbers.csv", "-o", "a"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "False"


def test_no_repeated_option_drops_a_value(run, tmp_path):
    (tmp_path / "more.csv").write_text("dst,src\na,d\n")
    line = "ingest --edges edges.csv --edges more.csv --nodes nodes.csv -o a --json"
    assert json.loads(run(line).stdout)["edges"] == 8
    for again in (line + " --nodes more.csv", line + " -o b", "train a --epochs 1 --epochs 2"):
        result = run(again)
        assert result.exit_code == 2 and "is given twice" in result.stderr


def test_a_draft_then_its_store_then_another_like_it(run):
    assert "label 'label'" in run("ingest . --draft schema.yaml").stdout
    first = json.loads(run("ingest schema.yaml -o a --json").stdout)
    assert first["class_counts"] == {"x": 2, "y": 2}
    assert json.loads(run("ingest . --like a -o b --json").stdout)["fingerprint"] == first["fingerprint"]
