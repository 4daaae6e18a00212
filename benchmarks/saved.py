"""Results in a JSON file, written after each row, so that a benchmark can be run in pieces."""

import json

from benchmarks.conditions import BUILD


class Saved:
    """`results` maps a graph's title to its rows, by name. `probes` is the speed benchmark's."""

    def __init__(self, benchmark, scale):
        self.path = BUILD / (f"{benchmark}.json" if scale == 1 else f"{benchmark}-x{scale:g}.json")
        content = json.loads(self.path.read_text()) if self.path.exists() else {}
        self.results, self.probes = content.get("results", {}), content.get("probes", {})

    def has(self, graph, row):
        return "failure" not in self.results.get(graph, {}).get(row, {"failure": None})

    def add(self, graph, row, result):
        """A failure is noted beside an earlier result, not in its place."""
        if "failure" in result and self.has(graph, row):
            result = self.results[graph][row] | {"later_failure": result["failure"]}
        self.results.setdefault(graph, {})[row] = result
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_suffix(".partial")
        unfinished.write_text(json.dumps({"results": self.results, "probes": self.probes}, indent=1))
        unfinished.replace(self.path)
