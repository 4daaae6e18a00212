"""DGL, for the modules that name its classes."""

from dglsamp.store.dgl_import import import_dgl

import_dgl()

import dgl  # noqa: E402
from dgl.heterograph import DGLBlock  # noqa: E402

__all__ = ["DGLBlock", "dgl"]
