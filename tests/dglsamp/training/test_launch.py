"""Starting ranks by torchrun, by srun or in the caller's own group, and what their failures say."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch
import torch.distributed as dist

from dglsamp import DglsampError
from dglsamp.runtime import group
from dglsamp.runtime.launch import launch
from dglsamp.runtime.launchers import find_launcher
from dglsamp.runtime.ranks import Ranks
from tests.dglsamp.training.test_ranks import LOOPBACK, ROOT, free_port, torchrun

CPU = torch.device("cpu")
PROBE = ["-m", "tests.dglsamp.training.launch_probe"]
PLAIN = {name: value for name, value in LOOPBACK.items() if not name.startswith(("SLURM", "OMP_NUM"))}
BATCH_SCRIPT = {"SLURM_JOB_ID": "77", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
STEP = BATCH_SCRIPT | {
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NUM_TASKS": "2",
    "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
}
NCCL_START_UP = "NCCL error in: NCCLUtils.cpp:94, invalid usage\nDuplicate GPU detected : rank 1 and rank 0"


def outputs_of(*jobs):
    """Each job is a command and what it adds to the environment."""
    processes = [
        subprocess.Popen(
            list(map(str, command)), env=PLAIN | more, cwd=ROOT, stdout=subprocess.PIPE, text=True
        )
        for command, more in jobs
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == [0] * len(jobs)
    return outputs


def srun(*commands):
    step = STEP | {"MASTER_PORT": str(free_port())}
    return outputs_of(
        *(
            ([sys.executable, *command], step | {"SLURM_PROCID": str(task), "SLURM_LOCALID": str(task)})
            for task, command in enumerate(commands)
        )
    )


def assert_two_ranks_have_a_gpu_each(folder, threads):
    seen = [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]
    assert seen == [{"gpu": rank, "threads": threads[rank], "total": 3} for rank in (0, 1)]


@pytest.fixture
def environment(monkeypatch):
    return lambda variables: monkeypatch.setattr(os, "environ", PLAIN | variables)


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK["GLOO_SOCKET_IFNAME"])
    yield lambda: group.own_group(dist.HashStore(), 0, 1, CPU)
    assert not dist.is_initialized()


@pytest.mark.parametrize(("variables", "threads"), [({}, 4), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_torchruns_ranks_share_the_cores_unless_the_user_set_a_count(tmp_path, variables, threads):
    outputs_of((torchrun(free_port(), "--nproc-per-node=2", *PROBE, tmp_path), variables))
    assert_two_ranks_have_a_gpu_each(tmp_path, [threads] * 2)


def test_sruns_tasks_are_ranks_and_use_all_the_cores_bound_to_them(tmp_path):
    srun([*PROBE, tmp_path, "0,1,2"], [*PROBE, tmp_path, "3,4,5,6,7"])
    assert_two_ranks_have_a_gpu_each(tmp_path, [3, 5])


def test_srun_trains_one_run_and_prints_one_result(learnable, tmp_path):
    command = ["-m", "dglsamp", "train", learnable.store.path, "-o", tmp_path / "run", "--epochs=1", "--json"]
    first, second = srun(command, command)
    assert json.loads(first)["procs"] == 2 and second == ""


def test_a_callers_group_without_local_rank_gets_a_gpu_per_rank(tmp_path):
    """As when one Slurm task spawns both ranks, which then have the same SLURM_LOCALID."""
    command = [sys.executable, *PROBE, tmp_path, "0,1,2,3,4,5,6,7"]
    outputs_of(*(([*command, rank], STEP) for rank in (0, 1)))
    assert_two_ranks_have_a_gpu_each(tmp_path, [4, 4])


@pytest.mark.parametrize(
    ("variables", "procs"),
    [
        (BATCH_SCRIPT, None),
        (BATCH_SCRIPT | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}, None),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1"}, None),
        (STEP | {"SLURM_PTY_PORT": "4000"}, None),
        (STEP, 1),
    ],
)
def test_a_command_that_slurm_runs_alone_waits_for_no_one(environment, monkeypatch, variables, procs):
    environment(variables)
    monkeypatch.setattr(psutil.Process, "terminal", lambda _: "/dev/pts/0")
    monkeypatch.setattr(dist, "rendezvous", lambda *_: pytest.fail("it would wait"))
    assert launch(None, lambda _: Ranks.current(), "cpu", procs) == Ranks(0, 1)


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ({"SLURM_STEP_NODELIST": "gpu[03-05,08],cpu1"}, "gpu03"),
        ({"SLURM_STEP_NODELIST": "a-1,b[2,4]"}, "a-1"),
        ({"SLURM_STEP_NODELIST": "rack[1,3]n[07-09]"}, "rack1n07"),
        ({"MASTER_ADDR": "given"}, "given"),
    ],
)
def test_sruns_tasks_meet_at_the_first_host_on_a_port_of_their_step(environment, variables, host):
    addresses = []
    for task, step in ("00", "10", "01"):
        environment(STEP | variables | {"SLURM_PROCID": task, "SLURM_STEP_ID": step})
        addresses.append(find_launcher(None).address)
    assert addresses[0] == addresses[1] != addresses[2] and addresses[0].startswith(f"tcp://{host}:")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"RANK": "0", "WORLD_SIZE": "2"}, "check MASTER_ADDR"),
        ({"RANK": "x", "WORLD_SIZE": "2"}, "RANK must be"),
    ],
)
def test_a_bad_environment_is_named(environment, variables, message):
    environment(variables)
    with pytest.raises(DglsampError, match=message):
        launch(None, None, "cpu", None)


@pytest.mark.parametrize(("other", "backend"), [("GPU-b", "cpu:gloo,cuda:nccl"), ("GPU-a", "gloo")])
def test_nccl_is_used_if_the_gpus_differ_even_where_each_is_number_0(monkeypatch, other, backend):
    def identity(uuid):
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid=uuid))
        return group._gpu_identity(gpu)

    gpu, store, backends = torch.device("cuda", 0), dist.HashStore(), []
    store.set("gpu/1", json.dumps(identity(other)))
    identity("GPU-a")
    monkeypatch.setattr(dist, "init_process_group", lambda backend, **_: backends.append(backend))
    monkeypatch.setattr(dist, "destroy_process_group", lambda: None)
    with group.own_group(store, 0, 2, gpu):
        assert backends == [backend]


def test_nccls_start_up_error_on_another_rank_is_the_one_shown():
    text = NCCL_START_UP

    def fail(device):
        raise torch.distributed.DistBackendError(text)

    with pytest.raises(DglsampError, match="(?s)rank 1: .*NCCL_DEBUG.*Duplicate GPU detected") as caught:
        launch(fail, lambda _: Ranks.current().add(1), "cpu", 2)
    assert "lost contact" not in str(caught.value)


def test_gloos_start_up_error_is_shown(one_rank, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "absent0")
    with pytest.raises(DglsampError, match="(?s)cannot communicate.*absent0"), one_rank():
        pass


@pytest.mark.skipif(torch.__version__ < "2.6", reason="destroying a group does not wait")
def test_a_lost_rank_is_reported_without_waiting_for_pending_work(one_rank, monkeypatch):
    monkeypatch.setattr(dist, "destroy_process_group", lambda: pytest.fail("it would wait for NCCL"))
    with pytest.raises(group.LostRank, match="--resume"), one_rank():
        raise RuntimeError("[gloo/transport/tcp/pair.cc:544] Connection closed by peer")


def test_other_errors_pass_unchanged(one_rank):
    with pytest.raises(RuntimeError, match="^shapes differ$"), one_rank():
        raise RuntimeError("shapes differ")


def test_a_group_with_nccl_alone_is_given_no_cpu_tensor(monkeypatch):
    """What torch makes on a GPU machine where the caller names no backend. A subclass stands for the GPU."""

    class OnGpu(torch.Tensor):
        pass

    def to(tensor, device):
        return tensor.as_subclass(OnGpu if device == "cuda" else torch.Tensor)

    sent = []
    for name in ("tensor", "zeros"):
        make = getattr(torch, name)
        monkeypatch.setattr(torch, name, lambda *a, device="cpu", make=make, **k: to(make(*a, **k), device))
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(dist, "get_backend", lambda: "undefined")
    monkeypatch.setattr(dist, "get_backend_config", lambda: "cuda:nccl")
    for name in ("all_reduce", "broadcast"):
        monkeypatch.setattr(dist, name, lambda tensor, *_: sent.append(type(tensor)))
    ranks = Ranks(0, 2)
    assert ranks.from_leader(lambda: "result") == "result"
    (own,), _ = ranks.exchange(torch.arange(3))
    assert sent == [OnGpu] * 4 and type(own) is torch.Tensor and own.tolist() == [0, 1, 2]


def test_training_on_the_cpu_in_a_group_with_nccl_alone_is_refused(one_rank, monkeypatch):
    with one_rank():
        monkeypatch.setattr(dist, "get_backend_config", lambda: "cuda:nccl")
        with pytest.raises(DglsampError, match="cannot carry cpu tensors"):
            launch(None, None, "cpu", None)


@pytest.mark.parametrize(("lost", "status"), [(True, 1), (False, 0)])
def test_a_gpu_rank_that_waits_for_a_dead_one_ends_with_advice(lost, status):
    script = f"""
import time, torch
from dglsamp.runtime import launch
launch._GRACE_SECONDS = 0.1
with launch._watching(torch.device("cuda"), lambda: {lost}):
    time.sleep({200 if lost else 1.5})
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100)
    assert done.returncode == status and ("--resume" in done.stderr) == lost
