"""Saying what a long wait is for, from code that knows no progress display."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from numba.core import event

_report: ContextVar[Callable[[str], None] | None] = ContextVar("report", default=None)


def announce(text: str) -> None:
    if report := _report.get():
        report(text)


class _FirstCompile(event.Listener):
    seen = False

    def on_start(self, _: event.Event) -> None:
        if not self.seen:
            self.seen = True
            announce("Compiling kernels; later runs reuse them")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def announced_to(report: Callable[[str], None]) -> Iterator[None]:
    token = _report.set(report)
    try:
        with event.install_listener("numba:compile", _FirstCompile()):
            yield
    finally:
        _report.reset(token)
