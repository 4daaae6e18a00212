"""Limits are read from control group files that the tests write, on a machine of 64 cores and 100 GB."""

import os
import runpy
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pytest

from dglsamp.store import machine, workspace
from dglsamp.store.errors import DglsampError

GB = 10**9
V2 = "30 25 0:26 / {0}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 25 0:27 ROOT {0}/memory rw - cgroup cgroup rw,memory\n"
    "32 25 0:28 ROOT {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 25 0:29 ROOT {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
)
V1_GROUPS = "5:cpuset:/\n4:memory:/jobs/a:1\n3:cpu,cpuacct:/jobs/a:1\n0::/\n"


def v1_files(below):
    return {
        f"memory/{below}memory.limit_in_bytes": 4 * GB,
        f"memory/{below}memory.memsw.limit_in_bytes": 5 * GB,
        f"memory/{below}memory.usage_in_bytes": 3 * GB,
        f"memory/{below}memory.stat": f"inactive_file 7\ntotal_inactive_file {GB}\ntotal_active_file {GB}",
        f"cpu/{below}cpu.cfs_quota_us": 250_000,
        f"cpu/{below}cpu.cfs_period_us": 100_000,
    }


def v2_files(below):
    return {
        f"v2/{below}memory.max": 4 * GB,
        f"v2/{below}memory.high": "max",
        f"v2/{below}memory.swap.max": GB,
        f"v2/{below}memory.current": 3 * GB,
        f"v2/{below}memory.stat": f"anon {GB}\ninactive_file {GB}\nactive_file {GB}",
        f"v2/{below}cpu.max": "250000 100000",
    }


NO_V1_LIMIT = {
    "memory/memory.limit_in_bytes": 9223372036854771712,
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100_000,
}
NO_V2_LIMIT = {"v2/jobs/a/memory.max": "max", "v2/jobs/a/cpu.max": "max 100000"}
LIMITED = {
    "v2 container": ("0::/\n", V2, v2_files("")),
    "v2 job": ("0::/jobs/a\n", V2, v2_files("jobs/a/")),
    "v2 parent": ("0::/jobs/a\n", V2, v2_files("jobs/") | NO_V2_LIMIT),
    "v1 container": (V1_GROUPS, V1.replace("ROOT", "/jobs/a:1"), v1_files("")),
    "v1 job beside v2": (V1_GROUPS, V1.replace("ROOT", "/") + V2, v1_files("jobs/a:1/") | NO_V1_LIMIT),
    "v1 parent": (V1_GROUPS, V1.replace("ROOT", "/"), v1_files("jobs/") | NO_V1_LIMIT),
}
UNLIMITED = {
    "v1": (V1_GROUPS, V1.replace("ROOT", "/"), NO_V1_LIMIT),
    "v2": ("0::/jobs/a\n", V2, NO_V2_LIMIT),
    "another job's": ("0::/jobs/a\n", V2, v2_files("jobs/b/")),
    "no groups": ("", "", {}),
}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    folder = tmp_path / "control groups"
    monkeypatch.setattr(machine, "_PROCESS", folder)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * GB, available=80 * GB))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(total=10 * GB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(pa, "cpu_count", lambda: 64)

    def write(groups, mounts, files):
        mounts = mounts.format(str(folder).replace(" ", r"\040"))
        for name, value in (files | {"cgroup": groups, "mountinfo": mounts}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"{value}\n")

    return write


def limits():
    return machine.total_memory(), machine.total_memory(swap=True), machine.free_memory(), machine.cores()


@pytest.mark.parametrize("case", LIMITED)
def test_limits_apply(confine, case):
    confine(*LIMITED[case])
    assert limits() == (4 * GB, 5 * GB, 3 * GB, 3)


@pytest.mark.parametrize("case", UNLIMITED)
def test_without_limits_the_machine_counts(confine, case):
    confine(*UNLIMITED[case])
    assert limits() == (100 * GB, 110 * GB, 80 * GB, 64)


def test_a_soft_limit_lowers_only_what_is_free(confine):
    confine("0::/\n", V2, v2_files("") | {"v2/memory.high": 2 * GB, "v2/cpu.max": "10000 100000"})
    assert limits() == (4 * GB, 5 * GB, GB, 1)


def test_an_ingest_stays_within_the_limits(confine):
    confine(*LIMITED["v2 container"])
    assert workspace.parse_memory(None) == 1.5 * GB
    assert runpy.run_path(workspace.__file__)["THREADS"] == 3
    with pytest.raises(DglsampError, match=r"need 4\.5 GB of memory, and there are 4\.0 GB"):
        workspace.require_memory(4.5 * GB, "The ids", "")


@pytest.mark.parametrize(("mode", "expected"), [(0, False), (2, True)])
def test_strict_overcommit_rations_addresses(confine, tmp_path, monkeypatch, mode, expected):
    (tmp_path / "overcommit").write_text(f"{mode}\n")
    monkeypatch.setattr(machine, "_OVERCOMMIT", tmp_path / "overcommit")
    assert machine.rations_addresses() == expected
