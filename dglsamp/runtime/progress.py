"""Reporting progress, and announcing a long wait from code that takes no `Report`.

A sampler that a user's loop calls has no display, and Numba compiles wherever a kernel is first called. So a command
lends its `Report` to such code for the length of a `with` block.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from numba.core import event

from dglsamp.store.progress import Report, silent

__all__ = ["Report", "announce", "announced_to", "silent"]

_current_report: ContextVar[Report] = ContextVar("current_report", default=silent)


def announce(text: str) -> None:
    _current_report.get()(text)


class _FirstCompile(event.Listener):
    seen = False

    def on_start(self, _: event.Event) -> None:
        if not self.seen:
            self.seen = True
            announce("Compiling kernels; later runs reuse them")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announced_to(report: Report) -> Iterator[None]:
    token = _current_report.set(report)
    try:
        with event.install_listener("numba:compile", _FirstCompile()):
            yield
    finally:
        _current_report.reset(token)
