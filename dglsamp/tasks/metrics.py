"""Scores of predictions. scikit-learn is imported on first use, since `predict` needs none of them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


def sign_of(metric: str) -> int:
    """1 where more is better, and -1 for an error."""
    return -1 if metric in ("mae", "rmse") else 1


def _library() -> Any:
    import sklearn.metrics

    return sklearn.metrics


class Counts(NamedTuple):
    """The outcomes of yes-or-no decisions at each of many thresholds, which scikit-learn would score one by one."""

    true_yes: np.ndarray
    false_yes: np.ndarray
    false_no: np.ndarray
    true_no: np.ndarray

    @property
    def has_both(self) -> bool:
        return bool((self.true_yes + self.false_no)[0] and (self.true_no + self.false_yes)[0])

    @property
    def accuracy(self) -> np.ndarray:
        return (self.true_yes + self.true_no) / np.sum(self, 0)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.true_yes / (2 * self.true_yes + self.false_yes + self.false_no).clip(1)

    @property
    def macro_f1(self) -> np.ndarray:
        return (self.f1 + Counts(*self[::-1]).f1) / 2

    def summary(self) -> tuple[float, float, float, int]:
        """The precision, recall, F1 and support at the first threshold."""
        right, wrong, missed, _ = (int(count[0]) for count in self)
        return right / max(right + wrong, 1), right / max(right + missed, 1), self.f1[0], right + missed


def ranking(metric: str, classes: Iterable[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """The mean AUC or average precision of the classes, each as (truth, scores), that have both outcomes."""
    score = _library().roc_auc_score if metric == "auc" else _library().average_precision_score
    values = [score(truth, scores) for truth, scores in classes if truth.any() and not truth.all()]
    return float(np.mean(values)) if values else None


def f1(labels: np.ndarray, decided: np.ndarray, positive: int | None) -> float:
    """Of the `positive` class, or else the mean over the classes that the labels have."""
    classes = np.unique(labels) if positive is None else [positive]
    return float(_library().f1_score(labels, decided, labels=classes, average="macro", zero_division=0))


def class_row(name: Any, precision: float, recall: float, f1: float, nodes: int) -> dict[str, Any]:
    return {
        "class": name,
        "precision": float(precision),
        "recall": float(recall),
        "f1": float(f1),
        "nodes": int(nodes),
    }


def per_class(labels: np.ndarray, decided: np.ndarray, classes: list) -> list[dict[str, Any]]:
    numbers = np.arange(len(classes))
    scores = _library().precision_recall_fscore_support(
        labels, decided, labels=numbers, average=None, zero_division=0
    )
    return list(map(class_row, classes, *scores))


def confusion(labels: np.ndarray, decided: np.ndarray, classes: int) -> list[list[int]]:
    """A row per true class, and a column per predicted one."""
    return _library().confusion_matrix(labels, decided, labels=np.arange(classes)).tolist()


def error(metric: str, labels: np.ndarray, predicted: np.ndarray) -> float | None:
    if metric == "r2":
        return float(_library().r2_score(labels, predicted)) if np.ptp(labels) else None
    score = _library().mean_absolute_error if metric == "mae" else _library().root_mean_squared_error
    return float(score(labels, predicted))
