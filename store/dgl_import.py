"""Imports DGL with its backend chosen, so that it neither asks nor prints."""

import os
import shlex
import sys
import sysconfig
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from dglsamp.store.errors import DglsampError


def import_dgl() -> Any:
    if find_spec("dgl") is None:
        # DGL's last wheel is for Python 3.12. Later ones run it too, but pip must be told to take it.
        pip = "-m pip install --no-deps --only-binary :all: --python-version 3.12 --upgrade --target"
        command = [sys.executable, *pip.split(), sysconfig.get_path("platlib"), "dgl==2.1.0"]
        raise DglsampError(f"DGL is not installed. This installs it:\n{shlex.join(command)}")
    os.environ.setdefault("DGLBACKEND", "pytorch")
    return import_module("dgl")
