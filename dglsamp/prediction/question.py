"""What `predict` was asked, checked and ready to be answered."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from dglsamp.graph.new_rows import NewRows
from dglsamp.store.errors import DglsampError
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType

type Tables = Iterator[tuple[pa.Table, float]]  # each with the share of the answer that is then complete


class Question(NamedTuple):
    size: int
    noun: str
    answer: Callable[[torch.device], Tables]
    assist: Callable[[torch.device], Iterator] = lambda device: iter(())  # the work of the other ranks


def asked_rows(
    store: Store, kind: NodeType, examples: Any, new: NewRows | None = None
) -> tuple[np.ndarray, np.ndarray | None, pa.Table]:
    """Rows of the type, their times if they have any, and the columns that name them in the answer.

    They are those of `examples`, or else the `new` ones, or else all.
    """
    if examples is not None:
        from dglsamp.store.ingest.examples import read_examples

        found = read_examples(examples, store, kind.name, with_labels=False)
        return found.rows, found.times, found.given
    if new is None:
        return np.arange(kind.num_nodes), None, pa.table({"id": kind.ids})
    if not len(rows := new.of_type(kind.index) - kind.first):
        raise DglsampError(f"no {kind.name} is new: say which to answer for with --ids")
    return rows, None, pa.table({"id": kind.ids.take(rows)})
