"""Measuring rows on one graph: probe the settings, then let dglsamp and the best peer take turns."""

import sys
from contextlib import closing
from dataclasses import replace
from statistics import fmean

import torch

from benchmarks.speed import checks
from benchmarks.speed.processes import CommandLine, Failure, Worker, memory_readings
from benchmarks.speed.rows import COMMAND_LINE


def log(text):
    print(text, file=sys.stderr, flush=True)


class Contest:
    """`probes` remembers each setting's probe, or why it was refused, and is filled in place."""

    def __init__(self, graph, probes):
        self.graph, self.probes, self._runners = graph, probes, {}

    def close(self):
        while self._runners:
            self._runners.popitem()[1].close()

    def _new(self, side, mapped=False):
        return CommandLine(self.graph) if side == COMMAND_LINE else Worker(side, self.graph, mapped)

    def _begun(self, side, job, setting):
        """A side's process lives on from row to row, so that it loads the graph once."""
        runner = self._runners.get(side)
        if runner is None or (runner.process and runner.process.poll() is not None):
            runner = self._runners[side] = self._new(side)
        runner.begin(job, setting)
        return runner

    def _turns(self, row, entry):
        """A function that takes the entry's next turn."""
        job = row.job(self.graph)

        def in_fresh_process(warm, count, save=None):
            with closing(self._new(entry.side, mapped=True)) as runner:
                runner.begin(job, entry.setting)
                if row.kind == "memory":
                    with memory_readings(runner) as readings:
                        answer = runner.turn(warm, count)
                    return answer | {"value": max(readings)}
                answer = runner.turn(warm, count)
                since = runner.started if row.kind == "start" else answer["imported"]
                return answer | {"value": answer["finished"] - since}

        return in_fresh_process if row.fresh_process else self._begun(entry.side, job, entry.setting).turn

    def _probe(self, row, entry):
        return self._turns(row, entry)(*row.schedule(self.graph).probe)

    def _best_peer(self, row, our_work):
        probes = self.probes.setdefault(f"{self.graph.title}: {row.method} {row.kind}", {})
        for entry in row.peers:
            if str(entry) not in probes:
                try:
                    answer = self._probe(row, entry)
                    checks.same_work(row.job(self.graph), entry.side, our_work, answer)
                    probes[str(entry)] = {"value": answer["value"]}
                except Failure as failure:
                    probes[str(entry)] = {"refused": str(failure)}
                log(f"  {entry}: {probes[str(entry)]}")
        correct = [entry for entry in row.peers if "value" in probes[str(entry)]]
        if not correct:
            raise Failure("every peer was refused: see the probes in the results, and try --probe")
        refused = {name: probe["refused"] for name, probe in probes.items() if "refused" in probe}
        return min(correct, key=lambda entry: probes[str(entry)]["value"]), refused

    def _score(self, job, weights):
        path = self.graph.folder / "score.pt"
        self._begun("our_models", replace(job, task="score"), {"weights": str(weights)}).turn(0, 1, path)
        return {name: float(value) for name, value in torch.load(path).items()}

    def measure(self, row, only_ours=False):
        job, turns, result = row.job(self.graph), row.schedule(self.graph).turns, {}
        # This also compiles dglsamp's kernels and warms the page cache, as the probes do for the peers.
        own_probes = [(self._probe(row, entry), entry) for entry in row.ours]
        our_work, ours = min(own_probes, key=lambda probed: probed[0]["value"])
        entries = {"ours": ours}
        if not only_ours:
            entries["peer"], result["refused"] = self._best_peer(row, our_work)
        players = {name: self._turns(row, entry) for name, entry in entries.items()}
        saved = {name: self.graph.folder / f"{name}.pt" for name in players if row.kind in ("train", "infer")}
        floor = row.kind == "train" and self._begun("our_models", replace(job, task="floor"), {})
        answers = {name: [] for name in players}
        for warm, count in turns:
            for name, take_turn in players.items():
                answers[name].append(take_turn(warm, count, saved.get(name)))
            if floor:
                result.setdefault("floor", []).append(floor.turn(1, count)["value"])
        for name, rounds in answers.items():
            work = {key: fmean(answer[key] for answer in rounds) for key in ("nodes", "edges")}
            result[name] = work | {"entry": str(entries[name]), "values": [each["value"] for each in rounds]}
        if only_ours:
            return result
        try:
            checks.same_work(job, entries["peer"].side, result["ours"], result["peer"])
            if row.kind == "infer":
                checks.same_logits(*(torch.load(path)["logits"] for path in saved.values()))
            if row.kind == "train":
                for name, path in saved.items():
                    result[name] |= self._score(job, path)
                ours, theirs = result["ours"], result["peer"]
                checks.same_accuracy(ours["accuracy"], theirs["accuracy"], ours["guessing"])
        except Failure as failure:
            result["failure"] = str(failure)
        return result
