"""Adam through torch's functional form: its Optimizer class takes over a second to import its compiler."""

from __future__ import annotations

import torch
from torch.optim.adam import adam

from dglsamp.nn.model import Model
from dglsamp.store.errors import DglsampError


class Adam:
    def __init__(self, model: Model, lr: float, weight_decay: float) -> None:
        self.lr, self.parameters = lr, [p for p in model.parameters() if p.requires_grad]
        if not self.parameters:
            raise DglsampError(
                "the model has no parameters to train: are its layers in a torch.nn.ModuleList?"
            )
        decayed = {id(parameter) for parameter in model.decayed()}
        self.decay = [weight_decay * (id(parameter) in decayed) for parameter in self.parameters]
        # For each parameter: the two moments, and the number of steps.
        self.state = [
            [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32)]
            for p in self.parameters
        ]
        self.fused = self.parameters[0].is_cuda or torch.__version__ >= "2.4"

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have a gradient, and clear it."""
        for decay in set(self.decay):
            group = [
                (parameter, parameter.grad, *state)
                for parameter, state, own in zip(self.parameters, self.state, self.decay)
                if own == decay and parameter.grad is not None
            ]
            if group:
                parameters, grads, means, squares, steps = map(list, zip(*group))
                adam(
                    parameters,
                    grads,
                    means,
                    squares,
                    [],
                    steps,
                    fused=self.fused,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=self.lr,
                    weight_decay=decay,
                    eps=1e-8,
                    maximize=False,
                )
        for parameter in self.parameters:
            parameter.grad = None

    def restore(self, state: list[list[torch.Tensor]]) -> None:
        for own, saved in zip(self.state, state, strict=True):
            for tensor, value in zip(own, saved):
                tensor.copy_(value)
