"""The matrices that methods propagate with."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dglsamp.graph.arrays import Array, float32, inverse
from dglsamp.store.errors import DglsampError

ONES = np.empty(0, np.float32)  # kernels read an empty array as all ones
ONES.flags.writeable = False
_NO_WEIGHT = 1e-30  # below this, the inverse times a sampler's scale could overflow


class Factors(NamedTuple):
    """P = diag(left) (A + diag(loop)) diag(right), with A the weighted adjacency."""

    left: np.ndarray
    loop: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class Norm:
    """How to normalise A, whose row v holds the edges u -> v. D is the weighted in-degree.

    S is the diagonal of self-loops. Each weighs the mean of its node's edges, so without weights S is I.

    gcn:  (D + S)^-1/2 (A + S) (D + S)^-1/2
    row:  (D + S)^-1 (A + S)
    mean: D^-1 A, without self-loops

    The first two then gain `diagonal` times their own diagonal, and `identity` times I.
    """

    kind: str = "gcn"
    diagonal: float = 0.0
    identity: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in ("gcn", "row", "mean"):
            raise DglsampError(f"unknown norm {self.kind!r}: use gcn, row or mean")
        if not (self.diagonal >= 0 and self.identity >= 0):
            raise DglsampError("a self-loop's extra weight must not be negative")

    @staticmethod
    def of(norm: "Norm | str") -> "Norm":
        return norm if isinstance(norm, Norm) else Norm(norm)

    @property
    def loops(self) -> bool:
        return self.kind != "mean"

    def factors(self, degree: Array, own: Array = ONES) -> Factors:
        """From the diagonals of D and S."""
        unit = own if len(own) else 1
        total = float32(degree) + unit * self.loops
        loop = ((1 + self.diagonal) * unit + self.identity * total) * self.loops
        left = inverse(total, _NO_WEIGHT) ** 0.5 if self.kind == "gcn" else inverse(total, _NO_WEIGHT)
        return Factors(left, loop, left if self.kind == "gcn" else ONES)
