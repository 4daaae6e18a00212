"""Lets DGL 2.0 to 2.3 import beside a torch that their GraphBolt was not built for.

Those releases load GraphBolt with the rest of DGL and fail when it does. An empty module takes its place
then, and only then. `dglsamp.pth` runs this file when Python starts, so that `import dgl` works in any order:
it must stay cheap and import nothing heavy.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


def _graphbolt_loads(dgl_folder: str) -> bool:
    import torch

    built_for = f"graphbolt_pytorch_{torch.__version__.split('+')[0]}."
    torchdata = PathFinder.find_spec("torchdata")
    return (
        any(built_for in name for name in os.listdir(os.path.join(dgl_folder, "graphbolt")))
        and torchdata is not None
        and PathFinder.find_spec("datapipes", torchdata.submodule_search_locations) is not None
    )


class _GraphBoltStandIn:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "dgl.graphbolt":
            return None
        dgl = sys.modules["dgl"]
        loading_dgl = getattr(dgl.__spec__, "_initializing", False)
        if loading_dgl and not _graphbolt_loads(dgl.__path__[0]):
            return ModuleSpec(name, None, is_package=True)
        return None


def install() -> None:
    sys.meta_path.insert(0, _GraphBoltStandIn())
