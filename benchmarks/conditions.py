"""The settings that every side's process gets, and its own account of what it ran with.

`python -m benchmarks.conditions FILE MODULE [ARGUMENTS]` runs a module, then writes that account to FILE.
The peers' environments import this too, so it needs nothing installed.
"""

import gc
import json
import os
import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "benchmarks"

# With keep-freed, glibc reuses large blocks instead of unmapping them, as it does within `dglsamp train`.
ALLOCATORS = {
    "keep-freed": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)},
    "default": {},
}
_LIBRARIES = {
    "torch": "torch",
    "dgl": "DGL",
    "torch_geometric": "PyG",
    "pyg_lib": "pyg-lib",
    "scipy": "SciPy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "numba": "Numba",
}


def _sets_allocator(name):
    return name.startswith("MALLOC_") or name == "GLIBC_TUNABLES"


def environment(allocator, device="cpu"):
    inherited = {name: value for name, value in os.environ.items() if not _sets_allocator(name)}
    own = {"DGLBACKEND": "pytorch", "DGLSAMP_CACHE": str(BUILD / "cache")}
    own |= {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}  # the libraries' own defaults differ
    return threads | inherited | own | ALLOCATORS[allocator]


def collect_rarely():
    """As the `dglsamp` command does. Call it before the heavy imports, which it speeds up."""
    gc.set_threshold(1_000_000)


def account():
    """Read from this process: the libraries that it has loaded, and its settings."""
    loaded = {title: sys.modules[name] for name, title in _LIBRARIES.items() if name in sys.modules}
    return {
        "versions": {title: str(module.__version__) for title, module in loaded.items()},
        "settings": {
            "allocator": {name: value for name, value in os.environ.items() if _sets_allocator(name)},
            "collector": gc.get_threshold()[0],
            "cores": len(os.sched_getaffinity(0)),
        },
        "threads": loaded["torch"].get_num_threads() if "torch" in loaded else None,
    }


def command(account_path, module, *arguments):
    return [sys.executable, "-m", "benchmarks.conditions", str(account_path), module, *map(str, arguments)]


def described(account):
    parts = [f"{title} {version}" for title, version in account["versions"].items()]
    return ", ".join(parts) + (f"; {account['threads']} torch threads" if account["threads"] else "")


def _run(account_path, module, *arguments):
    collect_rarely()
    sys.argv = [module, *arguments]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        Path(account_path).write_text(json.dumps(account()))


if __name__ == "__main__":
    _run(*sys.argv[1:])
