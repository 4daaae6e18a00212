"""Graph samplers and GNN training for DGL, on a partitioned Arrow store.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module

from dglsamp import compat

compat.install()

_HOMES = {
    "DglsampError": "store.errors",
    "ingest": "store.ingest",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'dglsamp' has no attribute {name!r}")
    return getattr(import_module(f"dglsamp.{_HOMES[name]}"), name)
