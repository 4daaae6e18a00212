"""A block's products with a table of shape (rows, heads, width), without gradient. Neither copies a row per edge."""

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.kernels.cpu import heads as kernels
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.device import fused
from dglsamp.ops import cpu
from dglsamp.runtime.transfer import empty
from dglsamp.store.arrays import spans

CHUNK_NUMBERS = 1 << 23  # that torch's operators gather at once


def strided(x: torch.Tensor) -> tuple[np.ndarray, tuple[int, int]]:
    """The table as the kernels read it. A view is not copied, as long as each head's numbers are adjacent."""
    x = x.detach() if x.stride(2) == 1 or x.shape[2] == 1 else x.detach().contiguous()
    extent = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride())) if x.numel() else 0
    return halves_as_bits(x.as_strided((extent,), (1,)).numpy()), (x.stride(0), x.stride(1))


def head_sums(block: Block, x: torch.Tensor) -> torch.Tensor:
    """out[i, h] = the sum of weights[e, h] * x[columns[e], h] over row i, for a block with weights per head."""
    offsets, columns, weights = block.offsets, block.columns, block.coefficients().detach()
    if not cpu.runs(x):
        heads = zip(weights.T.contiguous(), x.detach().unbind(1))
        return torch.stack([fused.weighted_sum(offsets, columns, *head, None) for head in heads], 1)
    out = empty((len(block), *x.shape[1:]), torch.promote_types(x.dtype, torch.float32))
    matrix = offsets.numpy(), columns.numpy(), weights.to(out.dtype).contiguous().numpy()
    tile, threads = kernels.tile_for(x.shape[2]), cpu.threads(weights.numel() * x.shape[2])
    kernels.head_sums(*matrix, *strided(x), tile, out.numpy(), threads)
    return out


def edge_dots(block: Block, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """out[e, h] = x[columns[e], h] @ y[i, h] for the entries e of row i: the gradient of a sum's weights."""
    (_, heads, width), dtype = y.shape, torch.promote_types(x.dtype, torch.float32)
    if cpu.runs(x):
        out = empty((len(block.columns), heads), dtype)
        (left, left_strides), (right, right_strides) = strided(x), strided(y.to(dtype))
        arrays = block.offsets.numpy(), block.columns.numpy(), left, right, left_strides + right_strides
        kernels.edge_dots(
            *arrays, width, kernels.tile_for(width), out.numpy(), cpu.threads(out.numel() * width)
        )
        return out
    x, y, rows = x.detach(), y.detach().to(dtype), block.rows()
    out = y.new_empty(len(rows), heads)
    for span in spans(len(rows), CHUNK_NUMBERS // (heads * width)):
        out[span] = y.index_select(0, rows[span]).mul_(x.index_select(0, block.columns[span])).sum(2)
    return out
