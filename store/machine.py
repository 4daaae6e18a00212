"""The memory and cores that this process may use: the machine's, lowered to the limits of its cgroups.

A container or a batch job sees the whole machine in /proc, and is killed or throttled at its own limits.
"""

import math
import os
import re
from pathlib import Path, PurePosixPath

import psutil

_PROCESS = Path("/proc/self")
_OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory")


def total_memory(swap: bool = False) -> int:
    """The most bytes that this process could hold."""
    groups = _groups("memory")
    total = _least(psutil.virtual_memory().total, groups, "memory.max", "memory.limit_in_bytes")
    if not swap:
        return total
    total += _least(psutil.swap_memory().total, groups, "memory.swap.max")
    return _least(total, groups, "memory.memsw.limit_in_bytes")


def free_memory() -> int:
    """The bytes that it can take now. Cached files count as free, since the kernel drops them on demand."""
    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        limit = _least(2**63, [group], "memory.max", "memory.high", "memory.limit_in_bytes")
        used = sum(_numbers(group / "memory.current") or _numbers(group / "memory.usage_in_bytes"))
        stat = dict(re.findall(r"(\w+) (\d+)", _read(group / "memory.stat")))
        cached = sum(
            int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("active_file", "inactive_file")
        )
        free = min(free, max(limit - max(used - cached, 0), 0))
    return free


def rations_addresses() -> bool:
    """Whether memory counts against a limit even while untouched: under `ulimit -v` or `-d`, or strict overcommit."""
    limited = re.search(r"^Max (address space|data size) +\d", _read(_PROCESS / "limits"), re.MULTILINE)
    return bool(limited) or _numbers(_OVERCOMMIT) == [2]


def cores() -> int:
    """How many threads can run at once."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu"):
        match [
            n for name in ("max", "cfs_quota_us", "cfs_period_us") for n in _numbers(group / f"cpu.{name}")
        ]:
            case [quota, period] if quota and period:
                count = min(count, math.ceil(quota / period))
    return count


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, whose limits all apply, in cgroup v1 or v2."""
    paths = {
        name: PurePosixPath(path)
        for names, path in re.findall(r"^\d+:(.*?):(.*)$", _read(_PROCESS / "cgroup"), re.MULTILINE)
        for name in names.split(",")
    }
    mounts = re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", _read(_PROCESS / "mountinfo"), re.MULTILINE
    )
    folders = []
    for root, point, kind, options in mounts:
        name = "" if kind == "cgroup2" else controller
        if name in paths and (not name or name in options.split(",")):
            root = _unescaped(root)
            below = paths[name].relative_to(root) if paths[name].is_relative_to(root) else PurePosixPath()
            folders += [Path(_unescaped(point), part) for part in (below, *below.parents)]
    return folders


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _least(most: int, groups: list[Path], *names: str) -> int:
    return min([most, *(limit for group in groups for name in names for limit in _numbers(group / name))])


def _numbers(path: Path) -> list[int]:
    """A file's numbers, without the "max" and -1 that stand for no limit."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
