"""Torch's fused Adam step, without the class `torch.optim.Adam`, whose first use imports torch's compiler.

That import takes longer than training on a small graph; `python -m benchmarks.plumbing` measures it.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from dglsamp.kernels.cpu.row_updates import adam_rows, merge_repeats
from dglsamp.ops import cpu
from dglsamp.store.errors import DglsampError

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_adam = partial(adam, beta1=_BETA1, beta2=_BETA2, eps=_EPSILON, amsgrad=False, maximize=False)


class Adam:
    """Only the parameters in `decayed` get weight decay.

    All state lies on the parameters' device and changes in place, so a CUDA graph can replay `step`.
    """

    def __init__(
        self, parameters: Iterable[Tensor], decayed: Iterable[Tensor], lr: float, weight_decay: float
    ) -> None:
        self.parameters = [p for p in parameters if p.requires_grad]
        if not self.parameters:
            raise DglsampError(
                "the model has no parameters to train: are its layers in a torch.nn.ModuleList?"
            )
        decayed_ids, on_gpu = set(map(id, decayed)), self.parameters[0].is_cuda
        self.decays = [weight_decay if id(p) in decayed_ids else 0.0 for p in self.parameters]
        # Per parameter, as checkpoints hold it: the two moments and the number of steps.
        self.state = [
            [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32)]
            for p in self.parameters
        ]
        self._lr = lr
        self._update = partial(_adam, lr=lr, fused=on_gpu or torch.__version__ >= "2.4", capturable=on_gpu)

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have a gradient."""
        groups: dict[float, list[tuple[Tensor, ...]]] = {}
        for parameter, state, decay in zip(self.parameters, self.state, self.decays):
            if parameter.grad is not None and parameter.grad.is_sparse:
                self._step_rows(parameter, parameter.grad, state, decay)
            elif parameter.grad is not None:
                groups.setdefault(decay, []).append((parameter, parameter.grad, *state))
        for decay, group in groups.items():
            parameters, grads, means, squares, steps = map(list, zip(*group))
            self._update(parameters, grads, means, squares, [], steps, weight_decay=decay)

    def _step_rows(self, table: Tensor, grad: Tensor, state: list[Tensor], decay: float) -> None:
        """Only the rows that have a gradient move, and only their moments age."""
        wholes = table, *state[:2]
        if cpu.runs(table) and table.dtype == torch.float32:
            steps, rows, values = (
                state[2].add_(1).item(),
                grad._indices()[0].numpy(),
                grad._values().contiguous().numpy(),
            )
            rate, scale = self._lr / (1 - _BETA1**steps), (1 - _BETA2**steps) ** -0.5
            numbers = tuple(map(np.float32, (rate, decay, _BETA1, _BETA2, scale, _EPSILON)))
            arrays, places = (
                (whole.detach().numpy() for whole in wholes),
                merge_repeats(rows, values, len(table)),
            )
            return adam_rows(*arrays, rows, values, places, numbers, cpu.threads(values.size))
        moved = (grad := grad.coalesce()).indices()[0]
        own, mean, square = parts = [whole.index_select(0, moved) for whole in wholes]
        self._update([own], [grad.values().contiguous()], [mean], [square], [], state[2:], weight_decay=decay)
        for whole, part in zip(wholes, parts):
            whole.index_copy_(0, moved, part)

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def restore(self, state: list[list[Tensor]]) -> None:
        for own, saved in zip(self.state, state, strict=True):
            for tensor, value in zip(own, saved):
                tensor.copy_(value)
