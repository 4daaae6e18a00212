"""Results as they come, and the table at the end. A result is a dict with its `graph`, `method` and `side`."""

from benchmarks import conditions
from benchmarks.gpu.sides import SIDES

_FIGURES = {
    "seconds": "epoch {:.4f} s",
    "edges": "{:,.0f} edges per batch",
    "loss": "loss {:.3f}",
    "waiting": "waiting {:.0%}",
    "validation": "validation {:.3f} s",
    "predict": "predict {:.2f} s",
}


def line(result):
    parts = [form.format(result[name]) for name, form in _FIGURES.items() if name in result]
    if "seconds" in result:
        parts.insert(1, f"step {1000 * result['seconds'] / result['steps']:.2f} ms")
    if result.get("probes"):
        parts.append(str(result["setting"]))
    for setting, probe in result.get("probes", {}).items():
        if isinstance(probe, str):
            parts.append(f"{setting} failed: {probe.splitlines()[0]}")
    parts += [f"{name.upper()}: {result[name]}" for name in ("skipped", "failed") if name in result]
    return f"{result['graph']}, {result['method']}, {result['side']}: {', '.join(parts)}"


def _cell(result, ours):
    if "failed" in result or "skipped" in result:
        return "failed" if "failed" in result else "skipped"
    ratio = f" ({result['seconds'] / ours:.1f}x)" if ours and not SIDES[result["side"]].ours else ""
    return f"{result['seconds']:.3f}{ratio}"


def table(results):
    sides, rows = list(dict.fromkeys(result["side"] for result in results)), {}
    for result in results:
        rows.setdefault((result["graph"], result["method"]), {})[result["side"]] = result
    lines = ["Seconds per epoch (and a peer's over dglsamp's best)", ""]
    lines += ["| " + " | ".join(["Graph", "Method", *sides]) + " |", "|---" * (len(sides) + 2) + "|"]
    for title, row in rows.items():
        ours = [
            r["seconds"]
            for r in row.values()
            if SIDES[r["side"]].ours and not r.keys() & {"failed", "skipped"}
        ]
        cells = [_cell(row[side], min(ours, default=None)) if side in row else "" for side in sides]
        lines.append("| " + " | ".join([*title, *cells]) + " |")
    accounts = {result["side"]: result["account"] for result in results if "account" in result}
    return "\n".join(
        [*lines, "", *(f"{side}: {conditions.described(own)}" for side, own in accounts.items())]
    )
