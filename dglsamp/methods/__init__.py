"""A method is a named choice of sampler, model and defaults. Imports nothing heavy, since `--help` reads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dglsamp.config import OPTIONS, Config
from dglsamp.methods import builtin
from dglsamp.methods.base import Method
from dglsamp.methods.typed import check_options
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import Graph

METHODS: dict[str, Method] = {
    "sage": builtin.SageMethod(),
    "fastgcn": builtin.FastGCNMethod(),
    "vrgcn": builtin.VRGCNMethod(),
    "asgcn": builtin.ASGCNMethod(),
    "cluster": builtin.ClusterMethod(),
    "full": builtin.FullMethod(),
    "ladies": builtin.LADIESMethod(),
    "labor": builtin.LABORMethod(),
    "saint": builtin.SAINTMethod(),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise DglsampError(f"unknown method {name!r}: use one of {', '.join(METHODS)}")
    return METHODS[name]


def check_method(graph: Graph, config: Config) -> None:
    """Refuse a method, or options, that cannot train on this graph."""
    if why := method_named(config.method).refusal(graph):
        others = " or ".join(name for name, method in METHODS.items() if not method.refusal(graph))
        kind = "times" if graph.is_timed else "types or edge features"
        raise DglsampError(
            f"--method {config.method} cannot train on a graph with {kind}, since {why}: use {others}"
        )
    check_options(graph, config)


def method_names(methods: Sequence[str] | str) -> list[str]:
    """From a list, or from text with commas; each once."""
    listed = methods.split(",") if isinstance(methods, str) else methods
    return list({name.strip(): method_named(name.strip()) for name in listed})


def methods_with(option: str) -> list[str]:
    """An option that no method lists as its own belongs to all."""
    return [name for name, method in METHODS.items() if option in method.options] or list(METHODS)


def options_of(method: str) -> list[str]:
    method_named(method)
    return [option for option in OPTIONS if method in methods_with(option)]
