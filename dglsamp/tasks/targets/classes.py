"""Classes: one per node, or several."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from scipy.special import expit, logit, softmax

from dglsamp.nn.model import Model
from dglsamp.store.arrays import spans
from dglsamp.tasks import metrics
from dglsamp.tasks.metrics import Counts
from dglsamp.tasks.targets.base import Target

_CUTS = np.arange(-160, 161, dtype=np.float32) / 20  # the logits tried as a threshold
_LEAST_SHARE = 1e-6
_MOST_RANKED = 1 << 22  # cells of which AUC and average precision are given without being asked for
_MOST_CONFUSED = 200  # classes in a confusion matrix
_MOST_ODDS_RATIO, _DEVIATIONS, _FEWEST_EXPECTED = 2, 3, 3
_CHUNK = 1 << 20


def _counts_by_cut(logits: np.ndarray, truth: np.ndarray, cuts: np.ndarray) -> Counts:
    """Of the cells whose truth is 0 or 1, where those above a cut are predicted."""
    gaps = np.zeros(2 * len(cuts) + 2, np.int64)
    for span in spans(len(truth), _CHUNK // truth[0].size + 1):
        cells = 2 * torch.bucketize(torch.tensor(logits[span]), torch.tensor(cuts)).numpy() + truth[span]
        gaps += np.bincount(cells[truth[span] >= 0], minlength=len(gaps))
    above = np.cumsum(gaps.reshape(-1, 2)[::-1], 0)[::-1]
    (negatives, positives), (wrong, right) = above[0], above[1:].T
    return Counts(right, wrong, positives - right, negatives - wrong)


def _middle_of_best(values: np.ndarray) -> float:
    tied = np.flatnonzero(values == values.max())
    return float(_CUTS[tied[len(tied) // 2]])


def _score_columns(scores: np.ndarray, classes: list) -> dict[str, pa.Array]:
    flat, count = pa.array(scores.T.ravel()), len(scores)
    return {f"score_{name}": flat.slice(number * count, count) for number, name in enumerate(classes)}


class _Shares(Target):
    def is_unlike(self, mean: np.ndarray, usual: np.ndarray, count: int) -> bool:
        """A rare class can vanish with little change of any share, so the odds count too, beyond chance."""
        mean, usual = (shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE) for shares in (mean, usual))
        variance = count * usual * (1 - usual)
        is_clear = (variance >= _FEWEST_EXPECTED) & (count * abs(mean - usual) > _DEVIATIONS * variance**0.5)
        is_large = abs(logit(mean) - logit(usual)) > np.log(_MOST_ODDS_RATIO)
        return bool((is_clear & is_large).any()) or super().is_unlike(mean, usual, count)


@dataclass(frozen=True)
class Classes(_Shares):
    """One class per node. Of two classes, the `positive` one is predicted where its logit leads by the cut."""

    positive: int | None = None
    threshold: float | None = None  # the score that the user has fixed the cut at

    kind = "class"
    metrics = ("accuracy", "auc", "ap", "f1")

    def encoded(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.int64)

    def losses(self, outputs: torch.Tensor, encoded: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(outputs.float(), encoded, reduction="none")

    def soft(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.width)).astype(np.float32)

    def soft_prediction(self, other: Target, outputs: np.ndarray, cut: float) -> np.ndarray:
        return softmax(outputs, 1)

    def outputs_of(self, soft: np.ndarray) -> np.ndarray:
        return np.log(soft.clip(_LEAST_SHARE))

    def prepare(self, model: Model) -> None:
        if self.positive is not None:
            cut = torch.tensor(self.threshold or 0.5).logit()
            model.register_buffer("threshold", cut, persistent=self.threshold is None)

    def _margins(self, outputs: np.ndarray) -> np.ndarray:
        assert self.positive is not None
        return outputs[:, self.positive] - outputs[:, 1 - self.positive]

    def best_cut(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        if self.positive is None or self.threshold is not None:
            return float(logit(self.threshold or 0.5))
        counts = _counts_by_cut(self._margins(outputs), (labels == self.positive).astype(np.int8), _CUTS)
        if not counts.has_both:
            return 0.0
        return _middle_of_best(
            {"accuracy": counts.accuracy, "f1": counts.f1}.get(self.metric, counts.macro_f1)
        )

    def decided(self, outputs: np.ndarray, cut: float) -> np.ndarray:
        if self.positive is None:
            return outputs.argmax(1)
        return np.where(self._margins(outputs) > cut, self.positive, 1 - self.positive)

    def _ranked(self, metric: str, outputs: np.ndarray, labels: np.ndarray) -> float | None:
        if self.positive is not None:
            return metrics.ranking(metric, [(labels == self.positive, self._margins(outputs))])
        scores = softmax(outputs, 1)
        return metrics.ranking(metric, ((labels == c, scores[:, c]) for c in range(self.width)))

    def value(self, outputs: np.ndarray, labels: np.ndarray, cut: float) -> float | None:
        if self.metric in ("auc", "ap"):
            return self._ranked(self.metric, outputs, labels)
        decided = self.decided(outputs, cut)
        if self.metric == "accuracy":
            return float((decided == labels).mean())
        return metrics.f1(labels, decided, self.positive)

    def scores(self, outputs: np.ndarray, labels: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        decided, ranks = self.decided(outputs, cut), self.width == 2 or outputs.size <= _MOST_RANKED
        scores: dict[str, Any] = {
            "accuracy": float((decided == labels).mean()),
            "f1": metrics.f1(labels, decided, self.positive),
            **{
                name: self._ranked(name, outputs, labels)
                for name in ("auc", "ap")
                if ranks or name == self.metric
            },
        }
        if self.positive is not None:
            scores |= {"positive": classes[self.positive], "threshold": float(expit(cut))}
        scores["classes"] = metrics.per_class(labels, decided, classes)
        if self.width <= _MOST_CONFUSED:
            scores["confusion"] = metrics.confusion(labels, decided, self.width)
        return scores

    def columns(self, outputs: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        scores = np.exp(outputs - outputs.max(1, keepdims=True))
        scores /= scores.sum(1, keepdims=True)
        return {
            "prediction": pa.array(classes).take(self.decided(outputs, cut)),
            **_score_columns(scores, classes),
        }


@dataclass(frozen=True)
class ClassSets(_Shares):
    """Several classes per node: those whose logits exceed the cut. An unknown cell (-1) counts nowhere.

    At a fixed score of 0.5, a model that is rightly unsure of rare classes would predict none.
    """

    threshold: float | None = None

    kind = "classes"
    metrics = ("micro_f1", "f1", "auc", "ap")

    def encoded(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.int8)

    def losses(self, outputs: torch.Tensor, encoded: torch.Tensor) -> torch.Tensor:
        each = F.binary_cross_entropy_with_logits(
            outputs.float(), encoded.clamp(min=0).float(), reduction="none"
        )
        return (each * (encoded >= 0)).mean(1)

    def soft(self, labels: np.ndarray) -> np.ndarray:
        return (labels > 0).astype(np.float32)

    def readable(self, labels: np.ndarray) -> np.ndarray:
        """An unknown cell would read as a no."""
        return (labels >= 0).all(1)

    def soft_prediction(self, other: Target, outputs: np.ndarray, cut: float) -> np.ndarray:
        return expit(outputs)

    def outputs_of(self, soft: np.ndarray) -> np.ndarray:
        return logit(soft.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))

    def prepare(self, model: Model) -> None:
        model.register_buffer("threshold", torch.tensor(self.threshold or 0.5).logit())

    def best_cut(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        if self.threshold is not None:
            return float(logit(self.threshold))
        if self.metric == "f1":
            return _middle_of_best(self._macro_f1(outputs, labels, _CUTS))
        return _middle_of_best(_counts_by_cut(outputs, labels, _CUTS).f1)

    def _by_class(self, outputs: np.ndarray, labels: np.ndarray, cuts: np.ndarray) -> list[Counts]:
        return [_counts_by_cut(outputs[:, c], labels[:, c], cuts) for c in range(self.width)]

    def _macro_f1(self, outputs: np.ndarray, labels: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        return np.mean([counts.f1 for counts in self._by_class(outputs, labels, cuts)], 0)

    def _value(self, metric: str, outputs: np.ndarray, labels: np.ndarray, cut: float) -> float | None:
        if metric in ("auc", "ap"):
            known = (labels[:, c] >= 0 for c in range(self.width))
            return metrics.ranking(metric, ((labels[k, c] > 0, outputs[k, c]) for c, k in enumerate(known)))
        cuts = np.array([cut], np.float32)
        values = (
            self._macro_f1(outputs, labels, cuts)
            if metric == "f1"
            else _counts_by_cut(outputs, labels, cuts).f1
        )
        return float(values[0])

    def value(self, outputs: np.ndarray, labels: np.ndarray, cut: float) -> float | None:
        return self._value(self.metric, outputs, labels, cut)

    def scores(self, outputs: np.ndarray, labels: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        names = [
            n for n in self.metrics if outputs.size <= _MOST_RANKED or n in ("micro_f1", "f1", self.metric)
        ]
        by_class = self._by_class(outputs, labels, np.array([cut], np.float32))
        return {name: self._value(name, outputs, labels, cut) for name in names} | {
            "threshold": float(expit(cut)),
            "classes": [
                metrics.class_row(name, *counts.summary()) for name, counts in zip(classes, by_class)
            ],
        }

    def columns(self, outputs: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        chosen = outputs > np.float32(cut)
        offsets = np.concatenate([[0], np.cumsum(chosen.sum(1))])
        prediction = pa.ListArray.from_arrays(offsets, pa.array(classes).take(np.nonzero(chosen)[1]))
        return {"prediction": prediction, **_score_columns(torch.tensor(outputs).sigmoid().numpy(), classes)}
