"""Data-parallel training, on real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch.testing import assert_close

import dglsamp
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.plan import Plan
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from tests import graphs
from tests.dglsamp.training.rank_probe import REPEATABLE, first_gradient, trainer_for
from tests.models import Unusual

ROOT = Path(__file__).parents[3]
LOOPBACK = os.environ | {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "OMP_NUM_THREADS": "1",
}


def torchrun(port, *arguments):
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        *map(str, arguments),
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def g(tmp_path_factory):
    source = graphs.communities(1600, train=0.25, val=100.5 / 1600, noise=1.0)
    g = graphs.stored(source, tmp_path_factory.mktemp("ranks") / "g", parts=8)
    assert len(g.split("val")) == 101
    return g


def test_ranks_compute_what_one_process_does(g, tmp_path):
    size = 3  # so that shares are uneven
    probe = torchrun(
        free_port(),
        f"--nproc-per-node={size}",
        "-m",
        "tests.dglsamp.training.rank_probe",
        g.store.path,
        tmp_path,
    )
    subprocess.run(probe, env=LOOPBACK, cwd=ROOT, check=True, timeout=280)
    seen = [torch.load(tmp_path / f"rank{rank}.pt") for rank in range(size)]
    first, alone = seen[0], Ranks()

    _, expected = first_gradient(trainer_for(g, "full", alone, **REPEATABLE, batch_size=101), alone)
    for rank in seen:
        assert_close(rank["node gradient"][1], expected, atol=1e-6, rtol=1e-4)

    # Partitions hold unequal numbers of labelled nodes, and each node must weigh the same.
    single, counts = (
        trainer_for(g, "cluster", alone, **REPEATABLE),
        [rank["cluster gradient"][0] for rank in seen],
    )
    for rank in range(size):
        items, key = next(Plan(np.arange(8), size, 0, Ranks(rank, size)).steps(0))
        (batch,) = single.setup.source.of(single.setup.sampler, [(items, key)])
        single.backward(replace(batch, count=sum(counts)))
    assert len(set(counts)) > 1
    assert_close(
        first["cluster gradient"][1], [p.grad for p in single.model.parameters()], atol=1e-6, rtol=1e-4
    )

    for epoch in range(2):
        shards = [rank["shards"][epoch] for rank in seen]
        assert len({len(shard) for shard in shards}) == 1 and all(all(shard) for shard in shards)
        assert {node for shard in shards for batch in shard for node in batch} == set(range(25))
    assert set(sum(first["shards"][0], [])) != set(sum(first["shards"][1], []))

    untrained = trainer_for(g, "sage", alone)
    score = untrained.setup.task.score(untrained.setup.evaluator, "val")
    assert all(rank["score"] == (score.value, pytest.approx(score.loss)) for rank in seen)

    for rank in seen[1:]:
        assert_close((rank["vrgcn"], rank["asgcn"]), (first["vrgcn"], first["asgcn"]), atol=0, rtol=0)
    assert first["vrgcn"][0][0][g.split("train")].any(1).all()  # every rank's writes arrived

    assert all("different runs" in rank["two runs"] and rank["replaced"] == 1 for rank in seen)
    assert first["resumes"] == dict.fromkeys(METHODS, True)
    for method in METHODS:
        one = dglsamp.train(g, method, tmp_path / f"one-{method}", epochs=30)
        assert (
            first["results"][method]["procs"] == size
            and first["results"][method]["test"] >= one["test"] - 0.02
        )
    for rank in seen:
        assert rank["memory"][-1] - rank["memory"][len(rank["memory"]) // 4] < 10e6


def wait_for_an_epoch(folder, processes):
    deadline = time.monotonic() + 120
    while not ((folder / "metrics.jsonl").exists() and Run(folder).metrics()):
        assert time.monotonic() < deadline and all(process.poll() is None for process in processes)
        time.sleep(0.02)


def start(command):
    return subprocess.Popen(command, env=LOOPBACK, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def no_orphans():
    yield
    for child in psutil.Process().children(recursive=True):
        if "dglsamp" in " ".join(child.cmdline() if child.status() != psutil.STATUS_ZOMBIE else []):
            child.kill()


def endless(g, folder, epochs=100000):
    return [
        "train",
        str(g.store.path),
        "--method=vrgcn",
        "-o",
        str(folder),
        f"--epochs={epochs}",
        "--patience=0",
        "--json",
    ]


@pytest.mark.usefixtures("no_orphans")
def test_two_nodes_train_together_survive_a_kill_and_resume_exactly(g, tmp_path):
    def nodes(*options, **limit):
        port, command = free_port(), ["-m", "dglsamp", *endless(g, tmp_path / "run", **limit), *options]
        return [
            start(torchrun(port, "--nnodes=2", f"--node-rank={rank}", "--nproc-per-node=1", *command))
            for rank in (0, 1)
        ]

    leader, other = nodes()
    wait_for_an_epoch(tmp_path / "run", [leader, other])
    psutil.Process(other.pid).children()[0].kill()
    assert "lost contact with another rank" in leader.communicate(timeout=60)[1] and leader.returncode
    other.communicate(timeout=60)

    epochs = len(Run(tmp_path / "run").metrics()) + 5
    leader, other = nodes("--resume", epochs=epochs)
    result, errors = leader.communicate(timeout=120)
    assert leader.returncode == 0, errors
    assert json.loads(result)["procs"] == 2 and other.communicate(timeout=60)[0] == ""
    dglsamp.train(g, "vrgcn", tmp_path / "whole", epochs=epochs, patience=0, procs=2)
    whole, resumed = (Run(tmp_path / name).tensors("checkpoint.pt")["weights"] for name in ("whole", "run"))
    assert graphs.same_weights(whole, resumed)


@pytest.mark.usefixtures("no_orphans")
@pytest.mark.parametrize(
    ("victim", "number", "message"),
    [
        ("child", signal.SIGKILL, "lost contact"),
        ("leader", signal.SIGKILL, "lost contact"),
        ("leader", signal.SIGTERM, "--resume"),
    ],
)
def test_procs_all_exit_when_one_is_stopped(g, tmp_path, victim, number, message):
    leader = start([sys.executable, "-m", "dglsamp", *endless(g, tmp_path / "run"), "--procs=2"])
    wait_for_an_epoch(tmp_path / "run", [leader])
    (child,) = (
        one for one in psutil.Process(leader.pid).children() if "resource_tracker" not in str(one.cmdline())
    )
    (child if victim == "child" else leader).send_signal(number)
    errors = leader.communicate(timeout=60)[1]  # the pipe closes when both have gone
    assert message in errors and "Traceback" not in errors and leader.returncode
    epochs = len(Run(tmp_path / "run").metrics()) + 2
    assert dglsamp.train(g, output=tmp_path / "run", resume=True, epochs=epochs)["epochs"] >= epochs


def test_an_error_on_one_rank_alone_is_the_one_reported(g, tmp_path):
    class FailsOnRankOne(torch.nn.Linear):
        def __init__(self, features, hidden, outputs):
            super().__init__(features, outputs)

        def forward(self, blocks, x):
            if torch.distributed.get_rank() == 1:
                raise MemoryError
            return super().forward(x[: blocks[-1].num_dst_nodes()])

    with pytest.raises(dglsamp.DglsampError, match="rank 1: out of memory"):
        dglsamp.train(g, "sage", tmp_path / "run", model=FailsOnRankOne, procs=2)


def test_ranks_predict_what_one_process_does(g, tmp_path):
    class Local(torch.nn.Module):  # a class that no other process could import
        def __init__(self, features, hidden, outputs):
            super().__init__()
            self.layer = torch.nn.Linear(features, outputs)

        def forward(self, blocks, x):
            return self.layer(x[: blocks[-1].num_dst_nodes()])

    dglsamp.train(g, "sage", tmp_path / "run", epochs=1, model=Local)
    assert dglsamp.predict(tmp_path / "run", model=Local, procs=2) == dglsamp.predict(
        tmp_path / "run", model=Local
    )


def test_the_process_group_ends_with_the_run(g, tmp_path):
    """If gloo's threads live until Python shuts down, the process now and then aborts or hangs there."""
    script = """
import sys, weakref, dglsamp, torch.distributed as dist
groups = []
note = lambda *_: groups.append(weakref.ref(dist.group.WORLD))
dglsamp.train(sys.argv[1], output=sys.argv[2], epochs=1, procs=2, progress=note)
print(groups[0]())
"""
    command = [sys.executable, "-c", script, g.store.path, tmp_path / "run"]
    assert subprocess.check_output(command, env=LOOPBACK, text=True, timeout=120) == "None\n"


def test_ranks_with_different_options_are_refused(g, tmp_path):
    paths = f"{str(g.store.path)!r}, output={str(tmp_path / 'run')!r}"
    (tmp_path / "sweep.py").write_text(
        f"import os, dglsamp; dglsamp.train({paths}, seed=int(os.environ['RANK']))"
    )
    command = torchrun(free_port(), "--nproc-per-node=2", tmp_path / "sweep.py")
    done = subprocess.run(command, env=LOOPBACK, capture_output=True, text=True, timeout=200)
    assert done.returncode and "different options" in done.stderr and not (tmp_path / "run").exists()


def test_the_default_batch_grows_with_the_ranks_and_a_given_one_does_not(g, monkeypatch):
    def config(size, method="fastgcn", **options):
        return Setup(g, configure(method, **options), CPU, Ranks(0, size)).config

    monkeypatch.setattr(
        Ranks, "by_rank", lambda ranks, numbers: [[number] * ranks.size for number in numbers]
    )
    assert (config(3).batch_size, config(3).layer_size) == (3 * config(1).batch_size, config(1).layer_size)
    assert config(3, batch_size=50).batch_size == 50 and config(3, "full").batch_size == g.num_nodes()


def test_unusual_parameters_train_on_ranks_as_they_do_alone(g, tmp_path):
    for procs in (1, 2):
        options = dict(model=Unusual, procs=procs, epochs=2, batch_size=64, weight_decay=0.01)
        dglsamp.train(g, "sage", tmp_path / str(procs), **options)
    alone, shared = (Run(tmp_path / name).tensors("checkpoint.pt")["weights"] for name in "12")
    assert_close(shared, alone, atol=1e-5, rtol=1e-4)
    assert (shared["module.unused"] == 1).all()
