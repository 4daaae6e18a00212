"""Measuring rows on one graph: probe the settings, then let dglsamp and the best peer take turns."""

import sys
from contextlib import closing
from dataclasses import replace
from statistics import fmean

import torch

from benchmarks.speed import checks
from benchmarks.speed.processes import CommandLine, Failure, Worker, memory_readings
from benchmarks.speed.rows import COMMAND_LINE, Entry

_JUDGE = Entry("our_models", {})


def log(text):
    print(text, file=sys.stderr, flush=True)


class Contest:
    """`probes` remembers each setting's probe, or why it was refused, and is filled in place."""

    def __init__(self, graph, probes):
        self.graph, self.probes, self._runners, self._fresh_answers = graph, probes, {}, {}

    def close(self, keep=()):
        for key in self._runners.keys() - {(entry.side, entry.order) for entry in keep}:
            self._runners.pop(key).close()

    def _new(self, row, entry, mapped=False):
        graph = self.graph.in_order(entry.order)
        if entry.side == COMMAND_LINE:
            return CommandLine(graph, row.allocator)
        return Worker(entry.side, graph.folder, row.allocator, mapped)

    def _begun(self, row, entry, job):
        """A side's process lives on from row to row, so that it loads the graph once."""
        runner = self._runners.get((entry.side, entry.order))
        if runner is None or (runner.process and runner.process.poll() is not None):
            runner = self._runners[entry.side, entry.order] = self._new(row, entry)
        runner.begin(job, entry.setting)
        return runner

    def _outcome(self, row, entry):
        """Where the entry leaves its weights or logits."""
        return self.graph.folder / f"{row.kind} {entry}.pt" if row.kind in ("train", "infer") else None

    def _in_fresh_process(self, row, entry, warm, count):
        with closing(self._new(row, entry, mapped=row.kind != "infer")) as runner:
            runner.begin(row.job(self.graph), entry.setting)
            if row.kind == "memory":
                with memory_readings(runner) as readings:
                    answer = runner.turn(warm, count)
                return answer | {"value": max(readings)}
            return runner.turn(warm, count, self._outcome(row, entry)) | {"started": runner.started}

    def _turns(self, row, entry):
        """A function that takes one of the entry's turns, given its name and its steps."""
        job = row.job(self.graph)
        if not row.fresh_process(self.graph):
            runner = self._begun(row, entry, job)
            return lambda name, *steps: runner.turn(*steps, self._outcome(row, entry))

        def take(name, *steps):
            key = job.task, str(entry), name  # the two start-up rows read the same starts
            if key not in self._fresh_answers:
                self._fresh_answers[key] = self._in_fresh_process(row, entry, *steps)
            answer = self._fresh_answers[key]
            since = {"start": "started", "start-after-imports": "imported"}.get(row.kind)
            return answer | {"value": answer["finished"] - answer[since]} if since else answer

        return take

    def _probe(self, row, entry, name="probe"):
        return self._turns(row, entry)(name, *row.schedule(self.graph, row.job(self.graph)).probe)

    def _best_peer(self, row, our_work):
        peers = row.peers_on(self.graph)
        probes = self.probes.setdefault(f"{self.graph.title}: {row.method} {row.kind}", {})
        for entry in peers:
            if str(entry) not in probes:
                try:
                    # Where inference has one round, a probe is that very round, so it is not run again.
                    answer = self._probe(row, entry, 0 if row.kind == "infer" else "probe")
                    checks.same_work(row.job(self.graph), entry.side, our_work, answer)
                    probes[str(entry)] = {"value": answer["value"]}
                except Failure as failure:
                    probes[str(entry)] = {"refused": str(failure)}
                log(f"  {entry}: {probes[str(entry)]}")
        correct = [entry for entry in peers if "value" in probes[str(entry)]]
        if not correct:
            raise Failure("every peer was refused: see the probes in the results, and try --probe")
        refused = {str(entry): probes[str(entry)]["refused"] for entry in peers if entry not in correct}
        return min(correct, key=lambda entry: probes[str(entry)]["value"]), refused

    def _score(self, row, weights):
        path, entry = self.graph.folder / "score.pt", _JUDGE._replace(setting={"weights": str(weights)})
        self._begun(row, entry, replace(row.job(self.graph), task="score")).turn(0, 1, path)
        return {name: float(value) for name, value in torch.load(path).items()}

    def _check(self, row, entries, result):
        ours, theirs = result["ours"], result["peer"]
        checks.same_settings(ours["account"], theirs["account"])
        checks.same_work(row.job(self.graph), entries["peer"].side, ours, theirs)
        outcomes = {name: self._outcome(row, entry) for name, entry in entries.items()}
        if row.kind == "infer":
            checks.same_logits(*(torch.load(path)["logits"] for path in outcomes.values()))
        if row.kind == "train":
            for name, path in outcomes.items():
                result[name] |= self._score(row, path)
            checks.same_accuracy(ours["accuracy"], theirs["accuracy"], ours["guessing"])

    def measure(self, row, only_ours=False):
        job, result = row.job(self.graph), {}
        if row.fresh_process(self.graph):
            self.close()  # these want the memory that idle workers hold
        # This also compiles dglsamp's kernels and warms the page cache, as the probes do for the peers.
        own_probes = [(self._probe(row, entry), entry) for entry in row.ours]
        our_work, ours = min(own_probes, key=lambda probed: probed[0]["value"])
        entries = {"ours": ours}
        if not only_ours:
            entries["peer"], result["refused"] = self._best_peer(row, our_work)
        if self.graph.name == "products" and row.kind == "train":
            self.close(keep=entries.values())  # the losers' heaps would crowd the store out of the page cache
        players = {name: self._turns(row, entry) for name, entry in entries.items()}
        has_floor = row.kind == "train" and not row.compares_orders
        floor = has_floor and self._begun(row, _JUDGE, replace(job, task="floor"))
        answers = {name: [] for name in players}
        for number, (warm, count) in enumerate(row.schedule(self.graph, job).turns):
            for name, take_turn in players.items():
                answers[name].append(take_turn(number, warm, count))
            if floor:
                result.setdefault("floor", []).append(floor.turn(1, count)["value"])
        for name, rounds in answers.items():
            result[name] = {key: fmean(answer[key] for answer in rounds) for key in ("nodes", "edges")}
            result[name] |= {"entry": str(entries[name]), "name": entries[name].name}
            result[name] |= {"values": [each["value"] for each in rounds], "account": rounds[-1]["account"]}
        if not only_ours:
            try:
                self._check(row, entries, result)
            except Failure as failure:
                result["failure"] = str(failure)
        return result
