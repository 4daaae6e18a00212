"""Lets DGL import where it otherwise would not.

`dglsamp.pth` runs this file when Python starts, so that imports work in any order: it must stay cheap and
import nothing heavy.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Their wheels link the C++ library. Our other compiled dependencies import NumPy first.
_LINK_CXX = ("duckdb", "llvmlite", "numpy", "pyarrow", "pymetis")


class _OptionalGraphBolt(SourceFileLoader):
    """DGL 2.0 to 2.3 load GraphBolt with the rest of DGL, and it fails beside most releases of torch."""

    def exec_module(self, module: ModuleType) -> None:
        empty = dict(vars(module))
        try:
            super().exec_module(module)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"

            def missing(name: str) -> None:
                raise AttributeError(f"dgl.graphbolt has no {name!r}, since it failed to import: {cause}")

            for name in [name for name in sys.modules if name.startswith("dgl.graphbolt.")]:
                del sys.modules[name]
            vars(module).clear()
            vars(module).update(empty, __getattr__=missing)


def _load_own_cxx_library() -> None:
    """A process loads libstdc++ once. A wheel takes the system's, which can be too old for conda's torch and DGL."""
    library = os.path.join(sys.base_prefix, "lib", "libstdc++.so.6")
    if os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")) and os.path.exists(library):
        import contextlib
        import ctypes

        with contextlib.suppress(OSError):  # what needs it will say so itself
            ctypes.CDLL(library)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _LINK_CXX:
            _load_own_cxx_library()
        # Only DGL's own import is spared: a program that asks for GraphBolt gets its error.
        if name == "dgl.graphbolt" and getattr(sys.modules["dgl"].__spec__, "_initializing", False):
            spec = PathFinder.find_spec(name, path)
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = _OptionalGraphBolt(name, spec.loader.path)
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
