"""The peers' environments, made from conda-forge on first use."""

import shutil
import subprocess
import sys

from benchmarks.conditions import BUILD

_CONDA = {
    "dgl": "dgl=2.3.0 pytorch=2.3.1=cpu_mkl* pip pandas pyyaml pydantic scipy",
    "pyg": "pyg-lib=0.4.0=cpu* pytorch=2.7.1=cpu_mkl* pytorch_geometric pytorch_sparse",
}
_PIP = {"dgl": "torchdata==0.8.0"}  # GraphBolt needs the datapipes that later releases dropped
_ENVIRONMENT_OF = {"dgl_peer": "dgl", "graphbolt_peer": "dgl", "plain_peer": "dgl", "pyg_peer": "pyg"}


def python_for(side):
    name = _ENVIRONMENT_OF.get(side)
    if name is None:
        return sys.executable
    folder = BUILD / "peers" / name
    python = folder / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            raise SystemExit(
                "The peers are installed with micromamba: put it on the PATH, or use --only-ours."
            )
        create = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", "python=3.11"]
        try:
            subprocess.run([*create, *_CONDA[name].split()], check=True, stdout=sys.stderr)
            if name in _PIP:
                install = [python, "-m", "pip", "install", "--no-deps", _PIP[name]]
                subprocess.run(install, check=True, stdout=sys.stderr)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # half an environment would pass for a whole one
            raise
    return python
