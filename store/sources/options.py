"""What the user says about plain tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dglsamp.store.errors import DglsampError

MISSING_NODES = ("error", "drop", "add")
NONE = "none"  # for a column option: there is no such column

Key = str | int


@dataclass(frozen=True)
class TableOptions:
    """The first four are paths or data. A column is a name or a position; None lets the reader find it."""

    edges: Any = None
    nodes: Any = None
    features: Any = None
    labels: Any = None
    src: Key | None = None
    dst: Key | None = None
    weight: Key | None = None
    id: Key | None = None
    label: Key | Sequence[Key] | None = None
    split: Key | None = None
    feature_columns: Key | Sequence[Key] | None = None
    assignment: Any = None
    label_separator: str | None = None
    missing_nodes: str = "error"
    header: bool | None = None
    same_ids: bool = False
    text_ids: bool = False

    def __post_init__(self) -> None:
        if self.missing_nodes not in MISSING_NODES:
            raise DglsampError(
                f"--missing-nodes is one of {', '.join(MISSING_NODES)}, not {self.missing_nodes!r}."
            )

    def names(self, *options: str) -> frozenset[str]:
        """The column names that these options mention: a first row that holds one is a header."""
        keys = (getattr(self, option) for option in options)
        return frozenset(key for key in keys if isinstance(key, str) and not key.lstrip("-").isdigit()) - {
            NONE
        }
