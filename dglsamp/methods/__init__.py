"""A method is a named choice of sampler, model and defaults. Imports nothing heavy, since `--help` reads it."""

from collections.abc import Sequence

from dglsamp.config import OPTIONS
from dglsamp.methods import builtin
from dglsamp.methods.base import Method
from dglsamp.store.errors import DglsampError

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
