"""What `predict` was asked, checked and ready to be answered."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa
import torch

type Tables = Iterator[tuple[pa.Table, float]]  # each with the share of the answer that is then complete


class Question(NamedTuple):
    size: int
    noun: str
    answer: Callable[[torch.device], Tables]
    assist: Callable[[torch.device], Iterator] = lambda device: iter(())  # the work of the other ranks
