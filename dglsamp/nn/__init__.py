"""Models that run on the blocks of any sampler."""

from dglsamp.interop.blocks import coefficients
from dglsamp.nn.asgcn import ASGCN
from dglsamp.nn.model import GNN
from dglsamp.nn.vrgcn import VRGCN

__all__ = ["ASGCN", "GNN", "VRGCN", "coefficients"]
