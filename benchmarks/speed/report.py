"""Results as a Markdown table and as a chart. `results` maps a graph's title to its rows, by name."""

from statistics import median

from benchmarks.conditions import described
from benchmarks.public import print_header, print_row
from benchmarks.speed.rows import ROWS


def _in_order(results):
    return [
        (row, graph, rows[name])
        for name, row in ROWS.items()
        for graph, rows in results.items()
        if name in rows
    ]


def _ratios(result):
    """One for each round, of the two turns taken in it."""
    return [theirs / ours for ours, theirs in zip(result["ours"]["values"], result["peer"]["values"])]


def _amount(row, values):
    value = median(values)
    if row.kind == "memory":
        return f"{value / 1e9:.2f} GB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def _cells(row, result):
    if "failure" in result:
        return [f"failed: {result['failure']}", *[""] * 5]
    ours, peer = result["ours"], result.get("peer")
    floor = _amount(row, result["floor"]) if "floor" in result else ""
    if peer is None:
        return ["", _amount(row, ours["values"]), "", "", floor, ""]
    ratios = _ratios(result)
    spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ratios) > 1 else " (one round)"
    accuracy = f"{ours['accuracy']:.3f} / {peer['accuracy']:.3f}" if "accuracy" in ours else ""
    amounts = [_amount(row, side["values"]) for side in (ours, peer)]
    return [f"**{median(ratios):.1f}x**{spread}", *amounts, peer["entry"], floor, accuracy]


def print_result(row, graph, result):
    cells = _cells(row, result)
    print_row(row.title, graph, *(cells[:3] + cells[5:] if row.compares_orders else cells))


def _print_versions(rows):
    """A line for each side, or more where its rows ran with different versions."""
    seen = {}
    for _, _, result in rows:
        for side in filter(None, map(result.get, ("ours", "peer"))):
            account, kinds = side["account"], seen.setdefault(side["name"], [])
            for kind in kinds:  # a row may load fewer libraries than another
                if kind["versions"] | account["versions"] == account["versions"] | kind["versions"]:
                    kind["versions"] = kind["versions"] | account["versions"]
                    break
            else:
                kinds.append(dict(account))
    print_header("Side", "Ran with")
    for name, kinds in seen.items():
        for kind in kinds:
            print_row(name, described(kind))


def print_table(results):
    rows, accuracy = _in_order(results), "Accuracy (ours / peer)"
    for orders, columns in (
        (False, ["dglsamp", "Peer", "Best peer", "Floor", accuracy]),
        (True, ["Partition order", "Input order", "Accuracy"]),
    ):
        if shown := [each for each in rows if each[0].compares_orders == orders]:
            print_header("", "Graph", "Ratio (range)", *columns)
            for each in shown:
                print_result(*each)
    print("\nSampling and training times are for one batch.")
    _print_versions(rows)
    print()
    for row, graph, result in rows:
        for entry, reason in result.get("refused", {}).items():
            print(f"Left out of {row.title}, {graph}: {entry}, {reason}")
        if "later_failure" in result:
            print(
                f"{row.title}, {graph}, is from an earlier run. The last one failed: {result['later_failure']}"
            )


def draw_chart(results, path):
    from matplotlib.figure import Figure

    shown = [each for each in _in_order(results) if each[0].headline and "failure" not in each[2]]
    if not shown:
        raise SystemExit("There are no results to draw yet.")
    figure = Figure(figsize=(9, 1.3 + 0.36 * len(shown)), layout="constrained")
    axes, colours = figure.subplots(), {graph: f"C{index}" for index, graph in enumerate(results)}
    bars = {}
    for place, (_, graph, result) in enumerate(shown):
        ratios, peer = _ratios(result), result["peer"]["name"]
        middle = median(ratios)
        spread = [[middle - min(ratios)], [max(ratios) - middle]]
        bars[graph] = axes.barh(place, middle, 0.7, xerr=spread, color=colours[graph], ecolor="0.25")
        axes.text(max(ratios), place, f"  {middle:.1f}x {peer}", va="center")
    titles = [row.title for row, _, _ in shown]
    axes.set_yticks(range(len(shown)), [title * (titles.index(title) == i) for i, title in enumerate(titles)])
    axes.axvline(1, color="0.25", linestyle=":")
    axes.set_xlim(0, 1.3 * max(max(_ratios(result)) for _, _, result in shown))
    axes.set_xlabel("Times as fast as the fastest peer or baseline (median and range)")
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(bars.values(), bars, loc="outside upper center", ncols=len(bars), frameon=False)
    figure.savefig(path, dpi=150)
