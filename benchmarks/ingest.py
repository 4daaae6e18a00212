"""From CSV to a partitioned store, beside pandas and DGL: `python -m benchmarks.ingest reddit`.

Each side is a whole process, imports included, and the files are in the page cache. Linux only.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build" / "benchmarks"
PARTS = {"arxiv": 500, "reddit": 500, "products": 6000}
INPUTS = ("edges.csv", "nodes.csv", "features.npy")
MB = 10**6


@dataclass(frozen=True)
class Run:
    seconds: float
    peak: int  # resident bytes, mapped files included
    peak_anonymous: int
    result: dict[str, Any]


def run(*arguments: Any) -> Run:
    """Run Python with these arguments. It prints one JSON object."""
    environment = os.environ | {"DGLBACKEND": "pytorch", "DGLSAMP_CACHE": str(WORK / "ingest-cache")}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start, peaks = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}
        command = [sys.executable, *map(str, arguments)]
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
        return Run(seconds, peaks["VmHWM"], peaks["RssAnon"], json.loads(out.read().splitlines()[-1]))


def stand_in(name: str, scale: float) -> Path:
    folder = WORK / (name if scale == 1 else f"{name}-x{scale:g}")
    if not (folder / "edges.csv").exists():
        command = [sys.executable, "-m", "benchmarks.graphs", name, str(folder), "--scale", str(scale)]
        subprocess.run(command, cwd=ROOT, check=True)
    for file in INPUTS:
        with open(folder / file, "rb") as content:
            while content.read(1 << 24):
                pass
    return folder


def ingest(folder: Path, store: Path, parts: int, *options: Any) -> Run:
    shutil.rmtree(store, ignore_errors=True)
    files = [word for file in INPUTS for word in (f"--{Path(file).stem}", folder / file)]
    return run("-m", "dglsamp", "ingest", *files, "-o", store, "--parts", parts, "--json", *options)


def with_pandas_and_dgl(folder: str, output: str, parts: str) -> None:
    """The usual recipe. The stand-ins' ids are already 0..n-1, so it is spared the numbering of ids."""
    import dgl
    import numpy as np
    import pandas as pd
    import torch

    nodes, edges = pd.read_csv(f"{folder}/nodes.csv"), pd.read_csv(f"{folder}/edges.csv")
    ends = tuple(torch.from_numpy(edges[end].to_numpy()) for end in ("src", "dst"))
    graph = dgl.to_bidirected(dgl.graph(ends, num_nodes=len(nodes)))
    del edges, ends
    graph.ndata["feat"] = torch.from_numpy(np.load(f"{folder}/features.npy"))
    graph.ndata["label"] = torch.tensor(nodes["label"].to_numpy())
    for split in ("train", "val", "test"):
        graph.ndata[f"{split}_mask"] = torch.tensor((nodes["split"] == split).to_numpy())
    part = graph.ndata["part"] = dgl.metis_partition_assignment(graph, int(parts))
    dgl.save_graphs(output, [graph])

    start = time.perf_counter()
    cut = sum(int((part[u] != part[v]).sum()) for u, v in zip(*(end.split(1 << 20) for end in graph.edges())))
    sizes = torch.bincount(part, minlength=int(parts))
    result = {"nodes": graph.num_nodes(), "edges": graph.num_edges(), "edge_cut": cut / graph.num_edges()}
    result["part_sizes"] = {"smallest": int(sizes.min()), "largest": int(sizes.max())}
    print(json.dumps(result | {"seconds_measuring": time.perf_counter() - start}))


def compare(name: str, scale: float, parts: int, out: Path) -> None:
    folder = stand_in(name, scale)
    ours = ingest(folder, out / "graph.store", parts)
    shutil.rmtree(out / "graph.store")
    call = "import sys; from benchmarks.ingest import with_pandas_and_dgl as f; f(*sys.argv[1:])"
    theirs = run("-c", call, folder, out / "graph.bin", parts)
    if theirs.result["edges"] != ours.result["edges"]:
        raise click.ClickException(f"The two sides hold different graphs: {ours.result}, {theirs.result}")
    seconds = {"dglsamp": ours.seconds, "pandas + DGL": theirs.seconds - theirs.result["seconds_measuring"]}
    click.echo(f"{ours.result['nodes']:,} nodes, {ours.result['edges']:,} edges, {parts:,} parts")
    click.echo(f"{'':14}{'seconds':>9}{'peak MB':>9}{'anonymous':>11}{'edge cut':>10}{'part sizes':>14}")
    for side, measured in zip(seconds, (ours, theirs)):
        low, high = (size * parts / ours.result["nodes"] for size in measured.result["part_sizes"].values())
        click.echo(
            f"{side:14}{seconds[side]:9.1f}{measured.peak / MB:9.0f}{measured.peak_anonymous / MB:11.0f}"
            f"{measured.result['edge_cut']:10.1%}{low:9.2f}-{high:.2f}"
        )
    speed, share = seconds["pandas + DGL"] / ours.seconds, ours.peak / theirs.peak
    click.echo(f"{speed:.1f} times as fast, in {share:.0%} of the peak memory")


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
            run("-m", "dglsamp", "train", out / store, *options, *small).peak_anonymous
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
@click.argument("name", type=click.Choice(list(PARTS)))
@click.option(
    "--mode", type=click.Choice(["compare", "memory", "scaling"]), default="compare", show_default=True
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the nodes.")
@click.option("--parts", type=click.IntRange(2), help="[default: 500, or 6000 for products, times the scale]")
def main(name: str, mode: str, scale: float, parts: int | None) -> None:
    """compare: beside pandas and DGL. memory: with a quarter of the input. scaling: against a tenth."""
    parts = parts or max(2, round(PARTS[name] * scale))
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        out, tiny = Path(scratch), stand_in("arxiv", 0.02)
        # With so little memory even a tiny graph takes the large graphs' path, and compiles its kernels.
        warm_ups = [ingest(tiny, out / "graph.store", 1500, "--memory", "16MB") for _ in range(2)]
        if mode == "compare":
            compare(name, scale, parts, out)
        elif mode == "memory":
            check_memory(name, scale, parts, out, warm_ups[-1].peak_anonymous)
        else:
            check_scaling(name, scale, parts, out)


if __name__ == "__main__":
    main()
