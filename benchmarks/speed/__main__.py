"""The command line of the speed benchmark."""

import json
import time
from contextlib import closing
from pathlib import Path

import click

from benchmarks.speed.contest import Contest, log
from benchmarks.speed.environments import BUILD
from benchmarks.speed.inputs import SHAPES, prepared
from benchmarks.speed.processes import Failure
from benchmarks.speed.report import draw_chart, print_table
from benchmarks.speed.rows import ROWS

_USUAL_GRAPHS = ("reddit", "products")


def _measurements(graph, row_names, probes, only_ours):
    with closing(Contest(graph, probes)) as contest:
        for name in row_names or [name for name, row in ROWS.items() if graph.name not in row.skips]:
            log(f"{graph.title}: {name}")
            if ROWS[name].kind == "infer" or ROWS[name].fresh_process:
                contest.close()  # these want the memory that idle workers hold
            start = time.monotonic()
            try:
                result = contest.measure(ROWS[name], only_ours)
            except Failure as failure:
                result = {"failure": str(failure)}
            log(f"  {result.get('failure', 'done')} ({time.monotonic() - start:.0f} s)")
            yield name, result


@click.command()
@click.option(
    "--graph", "graphs", multiple=True, type=click.Choice(list(SHAPES)), help="[default: reddit, products]"
)
@click.option(
    "--row", "rows", multiple=True, type=click.Choice(list(ROWS)), help="[default: all that suit the graph]"
)
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies a stand-in's nodes."
)
@click.option("--only-ours", is_flag=True, help="Time dglsamp alone, and save nothing.")
@click.option("--probe", is_flag=True, help="Try the peers' settings again instead of remembering the best.")
@click.option("--prepare", is_flag=True, help="Prepare the graphs, and measure nothing.")
@click.option("--show", is_flag=True, help="Print the saved results, and measure nothing.")
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the saved headline ratios."
)
def main(graphs, rows, scale, only_ours, probe, prepare, show, chart):
    """Time dglsamp beside its peers. Results are merged, row by row, into build/benchmarks/speed.json."""
    path = BUILD / ("speed.json" if scale == 1 else f"speed-x{scale:g}.json")
    saved = json.loads(path.read_text()) if path.exists() else {"probes": {}, "results": {}}
    if show or chart:
        titles = [title for title in saved["results"] if not graphs or title.startswith(graphs)]
        results = {title: saved["results"][title] for title in titles}
        return draw_chart(results, chart) if chart else print_table(results)
    ready = [prepared(name, scale) for name in graphs or _USUAL_GRAPHS]
    if prepare:
        return
    results, probes = {}, {} if probe else saved["probes"]
    for graph in ready:
        for name, result in _measurements(graph, rows, probes, only_ours):
            results.setdefault(graph.title, {})[name] = result
            if not only_ours:
                saved["results"].setdefault(graph.title, {})[name] = result
                saved["probes"].update(probes)
                path.write_text(json.dumps(saved, indent=1))
    print_table(results)
    if any("failure" in result for measured in results.values() for result in measured.values()):
        raise SystemExit("Some rows failed.")


if __name__ == "__main__":
    main()
