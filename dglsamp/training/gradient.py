"""A step's gradient: on this rank, and then over all ranks."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import Tensor

from dglsamp.nn.model import Model
from dglsamp.runtime.ranks import Ranks
from dglsamp.tasks.base import Batch, Task


def backward(model: Model, task: Task, device: torch.device, amp: bool, batch: Batch) -> Tensor:
    """Leave the gradient of the batch's mean loss in the model, and return its summed loss."""
    count = batch.count
    # Autocast's cache of weights would go stale in a CUDA graph.
    with torch.autocast(device.type, torch.bfloat16, cache_enabled=False) if amp else nullcontext():
        loss, extra = task.loss(model, batch), model.extra_loss()
    total = loss + extra * count if isinstance(extra, Tensor) else loss
    (total / count.clamp(min=1) if isinstance(count, Tensor) else total * (1 / max(count, 1))).backward()
    return loss.detach()


def average_over_ranks(parameters: Sequence[Tensor], count: int | Tensor, flags: Sequence[bool]) -> Tensor:
    """Replace each rank's gradient by the mean over all ranks' examples. Returns how many ranks raised each flag.

    Gradients, counts and flags travel in one message on the device, so the host waits for nothing. DDP would need
    the total count before the backward pass, and its hooks do not run when a CUDA graph is replayed.
    """
    sizes, used = [p.numel() for p in parameters], [p.grad is not None for p in parameters]
    parts = [p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten() for p in parameters]
    marks = parameters[0].new_ones(1 + len(flags) + len(used), dtype=torch.float32)
    for place, is_set in enumerate([*flags, *used], 1):
        if not is_set:
            marks[place].zero_()
    message, end = torch.cat([*parts, marks]), sum(sizes)
    message[: end + 1] *= count
    dist.all_reduce(message)
    if not all(used):  # as on one rank, a parameter that nothing used must not decay
        used = message[-len(used) :].tolist()
    means = (message[:end] / message[end].clamp(min=1)).split(sizes)
    for parameter, mean, is_used in zip(parameters, means, used):
        if is_used and parameter.is_contiguous():
            parameter.grad = mean.view_as(parameter).to(parameter.dtype)
        elif is_used:  # the fused optimiser goes by the order in memory
            parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))
    return message[end + 1 : end + 1 + len(flags)]


def average_rows_over_ranks(tables: Sequence[Tensor], count: int | Tensor, ranks: Ranks) -> None:
    """The same for tables with sparse gradients, of which only the rows that were read travel."""
    total = ranks.add(float(count))[0] if tables else 0
    for table in tables:
        rows, values = table.new_empty(0, dtype=torch.int64), table.new_empty(0, table.shape[1])
        if table.grad is not None:
            own = table.grad.coalesce()
            rows, values = own.indices()[0], own.values() * (count / max(total, 1))
        rows, values = map(torch.cat, zip(*ranks.exchange(rows, values)))
        merged = torch.sparse_coo_tensor(rows[None], values, table.shape, check_invariants=False)
        table.grad = merged if len(rows) else None
