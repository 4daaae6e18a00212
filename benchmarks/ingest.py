"""From CSV to a partitioned store, beside pandas and DGL: `python -m benchmarks.ingest reddit`.

Each side is a whole process, imports included, and the files are in the page cache. Linux only.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks import conditions
from benchmarks.conditions import ALLOCATORS, BUILD, ROOT
from benchmarks.public import print_header, print_row
from benchmarks.saved import Saved

PARTS = {"arxiv": 500, "reddit": 500, "products": 6000}
INPUTS = ("edges.csv", "nodes.csv", "features.npy")
MB = 10**6


@dataclass(frozen=True)
class Run:
    seconds: float
    peak: int  # resident bytes, mapped files included
    peak_anonymous: int
    result: dict[str, Any]
    account: dict[str, Any]


def run(module: str, *arguments: Any, allocator: str = "default") -> Run:
    """Run a module that prints one JSON object."""
    with (
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.NamedTemporaryFile("w+") as account,
    ):
        command, environment = (
            conditions.command(account.name, module, *arguments),
            conditions.environment(allocator),
        )
        start, peaks = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=out, stderr=errors)
        while process.poll() is None:
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                for name, kibibytes in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                    peaks[name] = max(peaks[name], int(kibibytes) * 1024)
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        if process.returncode:
            raise click.ClickException(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}")
        result = json.loads(out.read().splitlines()[-1])
        return Run(seconds, peaks["VmHWM"], peaks["RssAnon"], result, json.load(account))


def stand_in(name: str, scale: float) -> Path:
    folder = BUILD / (name if scale == 1 else f"{name}-x{scale:g}")
    if not (folder / "edges.csv").exists():
        command = [sys.executable, "-m", "benchmarks.graphs", name, str(folder), "--scale", str(scale)]
        subprocess.run(command, cwd=ROOT, check=True)
    for file in INPUTS:
        with open(folder / file, "rb") as content:
            while content.read(1 << 24):
                pass
    return folder


def ingest(folder: Path, store: Path, parts: int, *options: Any, allocator: str = "default") -> Run:
    shutil.rmtree(store, ignore_errors=True)
    files = [word for file in INPUTS for word in (f"--{Path(file).stem}", folder / file)]
    return run(
        "dglsamp", "ingest", *files, "-o", store, "--parts", parts, "--json", *options, allocator=allocator
    )


def baseline(folder: Path, output: Path, parts: int, allocator: str = "default") -> Run:
    return run("benchmarks.ingest_baseline", folder, output, parts, allocator=allocator)


def _figures(measured: Run, parts: int) -> dict[str, Any]:
    result = measured.result
    return {
        "seconds": measured.seconds - result.get("seconds_measuring", 0),
        "peak": result.get("peak", measured.peak),
        "edge_cut": result["edge_cut"],
        "sizes": [result["part_sizes"][end] * parts / result["nodes"] for end in ("smallest", "largest")],
        "account": measured.account,
    }


def compare(folder: Path, parts: int, out: Path, allocator: str) -> dict[str, Any]:
    ours = ingest(folder, out / "graph.store", parts, allocator=allocator)
    shutil.rmtree(out / "graph.store")
    theirs = baseline(folder, out / "graph.bin", parts, allocator)
    (out / "graph.bin").unlink()
    if theirs.result["edges"] != ours.result["edges"]:
        raise click.ClickException(f"The two sides hold different graphs: {ours.result}, {theirs.result}")
    return {"parts": parts, "ours": _figures(ours, parts), "peer": _figures(theirs, parts)}


def _cells(result: dict[str, Any]) -> list[str]:
    if "failure" in result:
        return ["", f"failed: {result['failure']}", *[""] * 4]
    sides = result["ours"], result["peer"]
    forms = (
        lambda side: f"{side['seconds']:.1f}",
        lambda side: f"{side['peak'] / MB:,.0f}",
        lambda side: f"{side['edge_cut']:.1%}",
        lambda side: "{:.2f} to {:.2f}".format(*side["sizes"]),
    )
    ratio = f"**{sides[1]['seconds'] / sides[0]['seconds']:.1f}x**"
    return [f"{result['parts']:,}", ratio, *(" / ".join(map(form, sides)) for form in forms)]


def print_table(results: dict[str, dict[str, Any]]) -> None:
    rows = [(name, *row) for name, measured in results.items() for row in measured.items()]
    figures = "Seconds (ours / baseline)", "Peak MB", "Edge cut", "Partition sizes over the mean"
    print_header("Stand-in", "Allocator", "Partitions", "Ratio", *figures)
    for name, allocator, result in rows:
        print_row(name, allocator, *_cells(result))
    print_header("Side", "Ran with")
    for side, title in (("ours", "dglsamp"), ("peer", "baseline")):
        for text in sorted({conditions.described(row[side]["account"]) for _, _, row in rows if side in row}):
            print_row(title, text)
    for name, allocator, result in rows:
        if "later_failure" in result:
            click.echo(
                f"\n{name}, {allocator}, is from an earlier run. The last one failed: {result['later_failure']}"
            )


def compare_and_save(name: str, scale: float, parts: int, out: Path, allocators: tuple[str, ...]) -> None:
    saved, failed = Saved("ingest", scale), False
    baseline(stand_in("arxiv", 0.02), out / "graph.bin", 2)  # brings its libraries into the page cache
    for allocator in allocators:
        try:
            result = compare(stand_in(name, scale), parts, out, allocator)
        except click.ClickException as error:
            error.show()
            result, failed = {"failure": error.message.strip().splitlines()[-1]}, True
        saved.add(name, allocator, result)
        print_row(name, allocator, *_cells(result))
    print_table(saved.results)
    if failed:
        raise click.ClickException("Some rows failed.")


def check_memory(name: str, scale: float, parts: int, out: Path, interpreter: int) -> None:
    folder = stand_in(name, scale)
    size = sum((folder / file).stat().st_size for file in INPUTS)
    peak = ingest(folder, out / "graph.store", parts, "--memory", size // 4).peak_anonymous
    click.echo(f"Input {size / MB:.0f} MB, --memory {size / 4 / MB:.0f} MB")
    click.echo(f"Peak anonymous memory {peak / MB:.0f} MB, and {interpreter / MB:.0f} MB for a tiny graph")
    click.echo(f"The graph took {(peak - interpreter) / (size / 4):.0%} of --memory")
    ingest(stand_in("arxiv", 0.02), out / "tiny.store", 8)
    for method in ("sage", "cluster"):
        options = "--method", method, "--seconds=3", "-o", out / "run", "--overwrite", "--json"
        tiny, large = (
            run("dglsamp", "train", out / store, *options, *small).peak_anonymous
            for store, small in (("tiny.store", ["--hidden=4", "--epochs=1"]), ("graph.store", []))
        )
        click.echo(
            f"Training {method} took {(large - tiny) / (size / 4):.0%}, above {tiny / MB:.0f} MB for a tiny graph"
        )


def check_scaling(name: str, scale: float, parts: int, out: Path) -> None:
    small, large = (
        ingest(stand_in(name, scale / shrink), out / "graph.store", max(2, parts // shrink))
        for shrink in (10, 1)
    )
    for measured in (small, large):
        click.echo(f"{measured.result['edges']:>13,} edges {measured.seconds:7.1f} s")
    click.echo(f"Ten times the edges took {large.seconds / small.seconds:.1f} times as long")


@click.command()
@click.argument("name", type=click.Choice(list(PARTS)), default="reddit")
@click.option(
    "--mode", type=click.Choice(["compare", "memory", "scaling"]), default="compare", show_default=True
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the nodes.")
@click.option("--parts", type=click.IntRange(2), help="[default: 500, or 6000 for products, times the scale]")
@click.option(
    "--allocator",
    "allocators",
    multiple=True,
    type=click.Choice(list(ALLOCATORS)),
    help="For both sides. [default: each in turn]",
)
@click.option("--show", is_flag=True, help="Print the saved comparisons, and measure nothing.")
def main(
    name: str, mode: str, scale: float, parts: int | None, allocators: tuple[str, ...], show: bool
) -> None:
    """compare: beside pandas and DGL. memory: with a quarter of the input. scaling: against a tenth."""
    if show:
        return print_table(Saved("ingest", scale).results)
    parts = parts or max(2, round(PARTS[name] * scale))
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        out, tiny = Path(scratch), stand_in("arxiv", 0.02)
        # With so little memory even a tiny graph takes the large graphs' path, and compiles its kernels.
        warm_up = partial(ingest, tiny, out / "graph.store", 1500, "--memory", "16MB")
        warm_up()
        if mode == "compare":
            compare_and_save(name, scale, parts, out, allocators or tuple(ALLOCATORS))
        elif mode == "memory":
            check_memory(name, scale, parts, out, warm_up().peak_anonymous)
        else:
            check_scaling(name, scale, parts, out)


if __name__ == "__main__":
    main()
