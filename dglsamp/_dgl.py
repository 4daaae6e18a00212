"""Imports DGL with its backend chosen, so that it neither asks nor prints."""

import os

os.environ.setdefault("DGLBACKEND", "pytorch")

import dgl
from dgl.heterograph import DGLBlock

__all__ = ["DGLBlock", "dgl"]
