"""A model of the user's own, behind the interface that the trainer expects."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module

import torch
from torch import nn

from dglsamp import ops
from dglsamp.config import Config
from dglsamp.graph.block import Block
from dglsamp.graph.norm import Norm
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import to_dgl
from dglsamp.nn.model import Model
from dglsamp.ops import LayerInput
from dglsamp.store.errors import DglsampError

ModelSource = nn.Module | Callable[..., nn.Module] | str  # a module, its class, or "package.module:Class"


def name_of(source: ModelSource) -> str:
    if isinstance(source, str):
        return source
    kind = type(source) if isinstance(source, nn.Module) else source
    return f"{kind.__module__}:{getattr(kind, '__qualname__', type(kind).__name__)}"


def _imported(name: str) -> Callable[..., nn.Module]:
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:  # a console script does not look beside the user
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise DglsampError(
            f"cannot load --model {name}: {error}. Write it as package.module:Class"
        ) from error


def _built(source: ModelSource, config: Config, features: int, outputs: int) -> nn.Module:
    if isinstance(source, nn.Module):
        return source
    factory = _imported(source) if isinstance(source, str) else source
    offered = {"layers": config.layers, "num_layers": config.layers, "dropout": config.dropout}
    try:
        signature = inspect.signature(factory)
        keywords = {name: value for name, value in offered.items() if name in signature.parameters}
        signature.bind(features, config.hidden, outputs, **keywords)
    except (TypeError, ValueError) as error:
        raise DglsampError(f"{name_of(source)} must take (features, hidden, outputs): {error}") from error
    module = factory(features, config.hidden, outputs, **keywords)
    if not isinstance(module, nn.Module):
        raise DglsampError(f"{name_of(source)} must make a torch.nn.Module, not a {type(module).__name__}")
    return module


class CustomModel(Model):
    """Calls `module(blocks, x)` with real DGL blocks and a dense x.

    `source` is a module, a class that takes (features, hidden, outputs), or "package.module:Class". The class
    also gets `num_layers`, `layers` and `dropout` where it names them.
    """

    def __init__(self, source: ModelSource, config: Config, features: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.module = _built(source, config, features, outputs)
        self.norm, self.depth, self.outputs = norm, config.layers, outputs

    def forward(self, blocks: Sequence[Block], x: LayerInput, context: None = None) -> torch.Tensor:
        x = ops.dense(x)
        # The same data in training and in inference: always coefficients, never a method's extras.
        plain = [
            replace(block, weights=block.coefficients(), ratio=None, exact=None, proposal=None)
            for block in blocks
        ]
        try:
            dgl_blocks = [
                block.to(x.device) for block in to_dgl(plain, [block.positions for block in blocks])
            ]
        except dgl.DGLError as error:
            raise DglsampError(
                "DGL's layers need a CUDA build of DGL to run on a GPU: install one, or use --device cpu"
            ) from error
        out = self.module(dgl_blocks, x)
        if not isinstance(out, torch.Tensor) or out.shape != (len(blocks[-1]), self.outputs):
            raise DglsampError(
                f"the model must return a row for each of {len(blocks[-1])} output nodes and a column for each "
                f"of {self.outputs} outputs, not {getattr(out, 'shape', type(out))}: does --layers match its depth?"
            )
        return out
