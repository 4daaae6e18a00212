"""A target says what a kind of label means: its loss, its scores and its predictions."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from dglsamp.features.raw import RawFeatures
from dglsamp.nn.model import Model

_MOST_AVERAGED = 1 << 23
_MOST_SHIFT = 0.3  # of any class's share, or of a standardised number's mean


@dataclass(frozen=True)
class Target:
    """Its fields come from the training labels alone, and the run keeps them.

    `labels` are as the store holds them, and `outputs` as the model gives them. Some targets have a cut: one number
    that turns outputs into predictions. Validation chooses it, and it is saved with the weights that it suits.
    """

    metric: str
    width: int  # of the outputs

    kind: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]

    def description(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    @property
    def has_trend(self) -> bool:
        return False

    def offsets(self, raw: RawFeatures) -> np.ndarray | None:
        """Where there is a trend, what it adds to each node's outputs."""
        return None

    def encoded(self, labels: np.ndarray) -> np.ndarray:
        """As `losses` takes them."""
        raise NotImplementedError

    def losses(self, outputs: torch.Tensor, encoded: torch.Tensor) -> torch.Tensor:
        """One per node."""
        raise NotImplementedError

    def soft(self, labels: np.ndarray) -> np.ndarray:
        """float32 [n, width], in a form that can be averaged."""
        raise NotImplementedError

    def soft_prediction(self, other: "Target", outputs: np.ndarray, cut: float) -> np.ndarray:
        """As soft labels, the `outputs` of a model for the `other` target, which has the same training labels."""
        raise NotImplementedError

    def readable(self, labels: np.ndarray) -> np.ndarray:
        """The mask of the labels that can be inputs."""
        return np.ones(len(labels), bool)

    def as_inputs(self, raw: RawFeatures, nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The soft labels of `nodes`, less any trend."""
        return self.soft(labels)

    def mean(self, raw: RawFeatures, nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Of `as_inputs`, or of an even sample of them."""
        step = 1 + len(labels) * self.width // _MOST_AVERAGED
        return self.as_inputs(raw, nodes[::step], labels[::step]).sum(0) / max(len(nodes[::step]), 1)

    def is_unlike(self, mean: np.ndarray, usual: np.ndarray, count: int) -> bool:
        """Whether the `mean` of so many labels is far from the `usual` one."""
        return bool(abs(mean - usual).max() > _MOST_SHIFT)

    def outputs_of(self, soft: np.ndarray) -> np.ndarray:
        """The outputs that stand for averages of soft labels."""
        raise NotImplementedError

    def best_cut(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        return 0.0

    def value(self, outputs: np.ndarray, labels: np.ndarray, cut: float) -> float | None:
        """The metric. None where these labels do not define it, such as the AUC of one class."""
        raise NotImplementedError

    def scores(self, outputs: np.ndarray, labels: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        """All the usual scores."""
        raise NotImplementedError

    def columns(self, outputs: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        """What `predict` writes."""
        raise NotImplementedError

    def prepare(self, model: Model) -> None:
        """Give a new model the buffer for its cut."""

    def choose_cut(self, model: Model, outputs: np.ndarray, labels: np.ndarray) -> None:
        if (buffer := getattr(model, "threshold", None)) is not None:
            buffer.fill_(self.best_cut(outputs, labels))


def cut_of(model: Model) -> float:
    return float(getattr(model, "threshold", 0.0))
