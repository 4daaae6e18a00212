"""A model of the user's own, behind the interface that the trainer expects."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch import nn

from dglsamp import ops
from dglsamp._dgl import dgl
from dglsamp.hop import Hop
from dglsamp.nn.model import Model
from dglsamp.norm import Norm
from dglsamp.ops import Signal
from dglsamp.settings import Settings
from dglsamp.store.errors import DglsampError


def name_of(source: Any) -> str:
    if isinstance(source, str):
        return source
    kind = type(source) if isinstance(source, nn.Module) else source
    return f"{kind.__module__}:{getattr(kind, '__qualname__', type(kind).__name__)}"


def _imported(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:  # a console script does not look beside the user
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise DglsampError(
            f"cannot load --model {name}: {error}. Write it as package.module:Class"
        ) from error


def _built(source: Any, s: Settings, features: int, outputs: int) -> nn.Module:
    if isinstance(source, nn.Module):
        return source
    factory = _imported(source) if isinstance(source, str) else source
    offered = {"layers": s.layers, "num_layers": s.layers, "dropout": s.dropout}
    try:
        signature = inspect.signature(factory)
        keywords = {name: value for name, value in offered.items() if name in signature.parameters}
        signature.bind(features, s.hidden, outputs, **keywords)
    except (TypeError, ValueError) as error:
        raise DglsampError(f"{name_of(source)} must take (features, hidden, outputs): {error}") from error
    module = factory(features, s.hidden, outputs, **keywords)
    if not isinstance(module, nn.Module):
        raise DglsampError(f"{name_of(source)} must make a torch.nn.Module, not a {type(module).__name__}")
    return module


class CustomModel(Model):
    """Calls `module(blocks, x)` with real DGL blocks and a dense x.

    `source` is a module, a class that takes (features, hidden, outputs), or "package.module:Class". The class
    also gets `num_layers`, `layers` and `dropout` where it names them.
    """

    def __init__(self, source: Any, s: Settings, features: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.module, self.norm, self.depth, self.outputs = (
            _built(source, s, features, outputs),
            norm,
            s.layers,
            outputs,
        )

    def forward(self, hops: Sequence[Hop], x: Signal) -> torch.Tensor:
        x = ops.dense(x)
        # The same data in training and in inference: always coefficients, never a method's extras.
        plain = [replace(hop, weight=hop.coefficients(), extras={}, _sent={}) for hop in hops]
        try:
            blocks = [hop.block(hop.positions).to(x.device) for hop in plain]
        except dgl.DGLError as error:
            raise DglsampError(
                "DGL's layers need a CUDA build of DGL to run on a GPU: install one, or use --device cpu"
            ) from error
        out = self.module(blocks, x)
        if not isinstance(out, torch.Tensor) or out.shape != (len(hops[-1].dst), self.outputs):
            raise DglsampError(
                f"the model must return a row for each of {len(hops[-1].dst)} output nodes and a column for each "
                f"of {self.outputs} classes, not {getattr(out, 'shape', type(out))}: does --layers match its depth?"
            )
        return out
