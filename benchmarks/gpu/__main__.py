"""The command line of the GPU benchmark."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks import conditions
from benchmarks.gpu import report
from benchmarks.gpu.inputs import prepared
from benchmarks.gpu.sides import METHODS, SIDES, Absent, Player
from benchmarks.speed import checks
from benchmarks.speed.processes import Failure

GRAPHS = ("arxiv", "reddit", "products")
_TINY = ("arxiv", 0.02)  # what the kernels are compiled on
_STARTED = time.monotonic()


def _say(text):
    click.echo(f"[{time.monotonic() - _STARTED:3.0f} s] {text}")


def _device_name(device):
    if device == "cpu":
        return "the CPU, as a rehearsal"
    import torch

    if not torch.cuda.is_available():
        raise click.ClickException("torch sees no GPU. To rehearse, pass --device cpu --scale 0.02.")
    return torch.cuda.get_device_name()


def _checks_pass(device):
    command = [sys.executable, "-u", "-m", "benchmarks.gpu.checks", "--device", device]
    with subprocess.Popen(command, cwd=conditions.ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            _say(f"checks: {line.rstrip()}")
    return process.returncode == 0


def _made(pool, name, scale, folder):
    graph = pool.submit(prepared, name, scale, folder).result()
    _say(f"the {graph.title} is ready")
    return graph


def _warm_up(entries, players, new_player, tiny):
    """All at once. Each side's own process takes its first method, and a spare one each of the others."""
    first = {side: method for method, side in reversed(entries)}

    def warm(method, side):
        if method == first[side]:
            return players[side].warm_up(tiny.result(), method)
        with closing(new_player(side, f"{side}-{method}")) as spare:
            spare.warm_up(tiny.result(), method)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(warm, *zip(*entries)))


def _results(entries, players, graphs, epochs):
    """Each is held against the first of its graph and method, which is dglsamp's where that takes part."""
    references, absent = {}, set()
    for (method, side), graph in product(entries, graphs):
        if side in absent:
            continue
        result, player = {"graph": graph.title, "method": method, "side": side}, players[side]
        try:
            result |= player.measure(graph, method, epochs)
            reference = references.setdefault((graph.title, method), result)
            job = player.job(graph, method)
            # PyG samples for each node once, where blocks do so at every hop. A small graph repeats most nodes.
            checks.same_work(job, player.side.module, reference, result, ["edges"], 1 / len(job.fanouts))
            checks.same_loss(reference["loss"], result["loss"])
        except Absent as cause:
            absent.add(side)
            result["skipped"] = str(cause)
        except Failure as failure:
            result["failed"] = str(failure)
        if not player.side.ours and graph is graphs[-1]:
            player.close()  # it holds memory on the GPU
        yield result


def _some_of(name, choices):
    kind = click.Choice(list(choices))
    return click.option(
        f"--{name}", f"{name}s", multiple=True, type=kind, default=list(choices), help="[default: all]"
    )


@click.command()
@_some_of("graph", GRAPHS)
@_some_of("side", SIDES)
@_some_of("method", METHODS)
@click.option("--checks/--no-checks", "with_checks", default=True, help="Hold the CUDA path against the CPU.")
@click.option("--amp", is_flag=True, help="Every side computes under bfloat16 autocast.")
@click.option("--tf32", is_flag=True, help="Every side multiplies matrices in TF32.")
@click.option(
    "--epochs", type=click.IntRange(2), default=3, show_default=True, help="The first is not timed."
)
@click.option(
    "--device", type=click.Choice(["cuda", "cpu"]), default="cuda", help="cpu rehearses the command."
)
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies a stand-in's nodes."
)
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keeps the graphs and the sides' logs.  [default: build/benchmarks/gpu]",
)
@click.option(
    "--dgl-python",
    envvar="DGL_PYTHON",
    show_envvar=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Python that has DGL's CUDA build and GraphBolt, if not this one.",
)
@click.option(
    "--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Save the results here."
)
def main(graphs, sides, methods, with_checks, epochs, scale, folder, dgl_python, json_path, **how):
    """Check the CUDA path, and time training epochs beside the peers that are installed."""
    folder = folder or conditions.BUILD / "gpu"
    entries = [
        (method, side)
        for method, side in product(METHODS, SIDES)
        if method in methods and side in sides and (method == "sage" or SIDES[side].ours)
    ]
    if not entries:
        raise click.UsageError("the peers take part in --method sage alone")

    def new_player(side, title):
        python = dgl_python.absolute() if dgl_python and SIDES[side].needs_dgl else sys.executable
        return Player(SIDES[side], folder / "logs" / title, python, how)

    saved = {"device_name": _device_name(how["device"]), **how, "epochs": epochs, "results": []}
    _say(f"on {saved['device_name']}")
    os.environ |= conditions.ALLOCATORS["keep-freed"]  # fewer page faults while the graphs are made
    wanted = [(name, scale) for name in GRAPHS if name in graphs]
    with ExitStack() as stack:
        # Whatever is not timed runs side by side, and has ended before anything is timed.
        with (
            ProcessPoolExecutor(mp_context=get_context("spawn")) as pool,
            ThreadPoolExecutor(len(GRAPHS) + 2) as threads,
        ):
            making = {
                key: threads.submit(_made, pool, *key, folder) for key in dict.fromkeys([_TINY, *wanted])
            }
            passed = threads.submit(_checks_pass, how["device"]) if with_checks else None
            taking_part = dict.fromkeys(side for _, side in entries)
            players = {side: stack.enter_context(closing(new_player(side, side))) for side in taking_part}
            _warm_up(entries, players, new_player, making[_TINY])
            _say("the kernels are compiled")
        saved["checks_passed"] = passed and passed.result()
        for result in _results(entries, players, [making[key].result() for key in wanted], epochs):
            _say(report.line(result))
            saved["results"].append(result)
            if json_path:
                json_path.write_text(json.dumps(saved, indent=1))
    click.echo("\n" + report.table(saved["results"]))
    failed = [f"{r['side']} on {r['graph']}, {r['method']}" for r in saved["results"] if "failed" in r]
    failed += ["the checks"] * (saved["checks_passed"] is False)
    if failed:
        raise SystemExit(f"Failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
