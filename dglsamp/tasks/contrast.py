"""The losses that set pairs which belong together above pairs which do not. Minus infinity marks no pair."""

import torch
import torch.nn.functional as F
from torch import Tensor


def sigmoid_loss(positive: Tensor, negative: Tensor, negative_weight: float = 1.0) -> Tensor:
    """The summed cross-entropy of calling each pair true or false."""
    return F.softplus(-positive).sum() + negative_weight * F.softplus(negative).sum()


def softmax_loss(positive: Tensor, negative: Tensor, rows: Tensor | None = None) -> Tensor:
    """The summed cross-entropy of picking each positive from among it and a row of `negative`.

    That is row `rows[i]`, or else row i. Only differences count, so nothing is gained by pushing all scores down.
    """
    rivals = negative.clamp(min=torch.finfo(negative.dtype).min).logsumexp(1)
    return F.softplus((rivals if rows is None else rivals.index_select(0, rows)) - positive).sum()
