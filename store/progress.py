"""How long work says where it stands."""

from typing import Protocol


class Report(Protocol):
    def __call__(self, text: str, share: float | None = None, /) -> None:
        """`text` says what is being done, and `share`, from 0 to 1, how much of it is done, if that is known."""


def silent(text: str, share: float | None = None) -> None:
    """The `Report` that shows nothing."""
