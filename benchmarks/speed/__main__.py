"""The command line of the speed benchmark."""

import os
import time
import traceback
from contextlib import closing
from pathlib import Path

import click

from benchmarks.saved import Saved
from benchmarks.speed.contest import Contest, log
from benchmarks.speed.environments import python_for
from benchmarks.speed.inputs import SHAPES, STAND_INS, prepared, title_of
from benchmarks.speed.processes import Failure
from benchmarks.speed.report import draw_chart, print_result, print_table
from benchmarks.speed.rows import ROWS


def _plan(graphs, rows):
    """Each graph's rows."""
    usual = [name for name in SHAPES if name in STAND_INS or "DGLSAMP_DATA" in os.environ]
    plan = {
        graph: [name for name in rows or ROWS if ROWS[name].suits(graph, bool(graphs and rows))]
        for graph in graphs or usual
    }
    return {graph: names for graph, names in plan.items() if names}


def _prepare(plan, scale, only_ours):
    for graph, names in plan.items():
        for entry in (
            entry for name in names for entry in ROWS[name].ours + ROWS[name].peers * (not only_ours)
        ):
            python_for(entry.side)
            prepared(graph, scale, entry.order)


def _measurements(graph, row_names, probes, only_ours):
    with closing(Contest(graph, probes)) as contest:
        for name in row_names:
            log(f"{graph.title}: {name}")
            start = time.monotonic()
            try:
                result = contest.measure(ROWS[name], only_ours)
            except Exception as error:  # the other rows must still run
                if not isinstance(error, Failure):
                    traceback.print_exc()
                result = {"failure": str(error) or repr(error)}
                contest.close()
            log(f"  {result.get('failure', 'done')} ({time.monotonic() - start:.0f} s)")
            yield name, result


@click.command()
@click.option(
    "--graph",
    "graphs",
    multiple=True,
    type=click.Choice(list(SHAPES)),
    help="[default: all that are at hand]",
)
@click.option(
    "--row", "rows", multiple=True, type=click.Choice(list(ROWS)), help="[default: all that suit the graph]"
)
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies a stand-in's nodes."
)
@click.option("--only-ours", is_flag=True, help="Time dglsamp alone, and save nothing.")
@click.option("--probe", is_flag=True, help="Try the peers' settings again instead of remembering the best.")
@click.option("--missing", is_flag=True, help="Skip the rows that have a saved result.")
@click.option("--prepare", is_flag=True, help="Prepare the graphs and the peers, and measure nothing.")
@click.option("--show", is_flag=True, help="Print the saved results, and measure nothing.")
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the saved headline ratios."
)
def main(graphs, rows, scale, only_ours, probe, missing, prepare, show, chart):
    """Time dglsamp beside its peers. Results are merged, row by row, into build/benchmarks/speed.json."""
    saved, plan = Saved("speed", scale), _plan(graphs, rows)
    if show or chart:
        titles = [title_of(graph, scale) for graph in graphs or SHAPES]
        results = {title: saved.results[title] for title in titles if title in saved.results}
        return draw_chart(results, chart) if chart else print_table(results)
    if missing:
        plan = {
            graph: left
            for graph, names in plan.items()
            if (left := [name for name in names if not saved.has(title_of(graph, scale), name)])
        }
    _prepare(plan, scale, only_ours)
    if prepare:
        return
    results, probes = {}, {} if probe else saved.probes
    for graph, names in ((prepared(graph, scale), names) for graph, names in plan.items()):
        for name, result in _measurements(graph, names, probes, only_ours):
            results.setdefault(graph.title, {})[name] = result
            if not only_ours:
                saved.probes.update(probes)
                saved.add(graph.title, name, result)
            print_result(ROWS[name], graph.title, result)
    print_table(results)
    if any("failure" in result for measured in results.values() for result in measured.values()):
        raise SystemExit("Some rows failed.")


if __name__ == "__main__":
    main()
