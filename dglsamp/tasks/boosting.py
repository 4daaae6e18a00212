"""scikit-learn's gradient boosting, for each kind of label."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from dglsamp.tasks.targets.base import Target

Fitted = Callable[[np.ndarray], np.ndarray]  # from rows to soft labels


class LabelledRows(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray  # encoded

    def where(self, mask: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.rows[mask], self.labels[mask])


def boosted(target: Target, train: LabelledRows, val: LabelledRows, rounds: int) -> Fitted:
    """It stops before `rounds` where the loss on `val` no longer falls."""
    if target.kind == "class":
        return _classifier(train, val, rounds, target.width)
    if target.kind == "classes":
        models = [
            _classifier(LabelledRows(train.rows, own), LabelledRows(val.rows, held), rounds, 2)
            for own, held in zip(train.labels.T, val.labels.T)
        ]
        return lambda rows: np.column_stack([model(rows)[:, 1] for model in models])
    loss = "absolute_error" if target.metric == "mae" else "squared_error"
    regressor = _fit(HistGradientBoostingRegressor(loss=loss), train, val, rounds)
    return lambda rows: regressor.predict(rows)[:, None]


def _classifier(train: LabelledRows, val: LabelledRows, rounds: int, width: int) -> Fitted:
    train = train.where(train.labels >= 0)
    classes, model = np.unique(train.labels), None
    if len(classes) > 1:
        model = _fit(HistGradientBoostingClassifier(), train, val.where(np.isin(val.labels, classes)), rounds)

    def shares(rows: np.ndarray) -> np.ndarray:
        table = np.zeros((len(rows), width))
        table[:, classes] = 1 if model is None else model.predict_proba(rows)
        return table

    return shares


def _fit(model: Any, train: LabelledRows, val: LabelledRows, rounds: int) -> Any:
    held_out = {"X_val": val.rows, "y_val": val.labels} if len(val.labels) else {}
    model.set_params(
        max_iter=rounds,
        learning_rate=float(np.clip(6 / rounds, 0.1, 0.4)),
        min_samples_leaf=min(20, 1 + len(train.labels) // 20),
        l2_regularization=1.0,
        max_bins=63,
        early_stopping=bool(held_out),
        random_state=0,
    )
    return model.fit(*train, **held_out)
