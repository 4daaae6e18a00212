"""Compiling with Numba, once for all runs."""

import warnings
from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Any:
    """`numba.njit`, free of the GIL and cached on disk."""

    options |= {"nogil": True, "no_cfunc_wrapper": True}

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            warnings.warn(
                "every run compiles its kernels: set NUMBA_CACHE_DIR to a writable folder", stacklevel=1
            )
            return numba.njit(**options)(function)

    return decorate
