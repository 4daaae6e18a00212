"""Graph attention (Veličković, Cucurull, Casanova, Romero, Liò and Bengio 2018)."""

import torch
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.nn.layers import Conv, Projected, glorot
from dglsamp.ops import Affine, LayerInput, cpu

_BATCHED_COST = 2  # of a narrow product for each head, over one for all heads


class AttentionConv(Conv):
    """Each head sums h(u) W under the softmax over u of leaky ReLU(a . h(u) W + b . h(v) W), as DGL's GATConv does.

    The heads' outputs lie side by side. With `average`, or if `heads` does not divide `outputs`, each head has the
    whole width and they are averaged. An edge's coefficient multiplies its term of the softmax.
    """

    def __init__(self, inputs: int, outputs: int, root: bool, bias: bool, heads: int, average: bool) -> None:
        average = average or outputs % heads > 0
        super().__init__(inputs, outputs, root, bias, heads * inputs if average else inputs)
        self.heads, self.average = heads, average
        self.head_width = outputs if average else outputs // heads
        if average:
            self.head_weights().detach().copy_(torch.stack([glorot(inputs, outputs) for _ in range(heads)]))
        self.attention = nn.Parameter(torch.stack([glorot(self.head_width, 2) for _ in range(heads)]))  # a, b

    def head_weights(self) -> torch.Tensor:
        """Each head's W: a view of `weight`, of shape (heads, inputs, head width)."""
        weight = self.weight[self.inputs :] if self.root else self.weight
        if self.average:
            return weight.unflatten(0, (self.heads, -1))
        return weight.unflatten(1, (self.heads, -1)).transpose(0, 1)

    def sends_messages(self, h: LayerInput | None, sources: int, destinations: int, edges: int) -> bool:
        """Inference must, or each of its chunks would score all the sources again."""
        return True

    def aggregates_first(self, block: Block, h: LayerInput) -> bool:
        """Whether it is quicker to sum the inputs for each head, and to multiply only the sums by W."""
        if ops.is_sparse(h):
            return False
        trains, below_trains = torch.is_grad_enabled(), isinstance(h, torch.Tensor) and h.requires_grad
        width, passes = self.heads * self.head_width, self.edge_cost * (len(block.columns) + block.num_src)
        # Each gradient costs a further pass. The shares need one even where the layer below does not train.
        on_inputs, on_results = 1 + trains + below_trains, 1 + 2 * trains
        before = on_inputs * block.num_src * self.inputs * width + on_results * passes * width
        products = _BATCHED_COST * on_results * len(block) * self.inputs * width
        return on_inputs * passes * self.heads * self.inputs + products < before

    def _projected(self, h: LayerInput) -> tuple[torch.Tensor, torch.Tensor]:
        """Each source's h W, and its scores: all heads' under a, then under b."""
        z = ops.linear(h, self.head_weights().transpose(0, 1).flatten(1))
        # Block-diagonal vectors, so that one pass scores all heads.
        own_head = torch.eye(self.heads, dtype=self.attention.dtype, device=z.device)[:, None, None]
        return z, ops.scores(z, (self.attention[..., None] * own_head).view(z.shape[1], -1))

    def _attended(self, block: Block, h: LayerInput, sent: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        return ops.aggregate_heads(block, ops.edge_softmax(block, sent, own), h)

    def _joined(self, z: torch.Tensor) -> torch.Tensor:
        return z.mean(1) if self.average else z.flatten(1)

    def _reduced(self, block: Block, z: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        sent, own = scores.chunk(2, 1)
        own = ops.dense(ops.own_rows(block, own))
        return self._joined(self._attended(block, z.unflatten(1, (self.heads, -1)), sent, own))

    def message(self, h: LayerInput) -> torch.Tensor:
        return torch.cat(self._projected(h), 1)

    def reduce(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        return self._reduced(block, messages[:, : -2 * self.heads], messages[:, -2 * self.heads :])

    def neighbour_term(self, block: Block, h: LayerInput, own: LayerInput) -> torch.Tensor:
        (z, scores), own_scores = self._projected(h), self._projected(own)[1][:, self.heads :]
        heads = z.unflatten(1, (self.heads, -1))
        return self._joined(self._attended(block, heads, scores[:, : self.heads], own_scores))

    def forward(self, block: Block | None, h: LayerInput, projected: Projected | None = None) -> Affine:
        if block is None:
            raise ValueError("attention is learnt, so it cannot be precomputed")
        if projected is not None:
            return super().forward(block, h, projected)
        if not self.aggregates_first(block, h):
            return self.with_root(block, h, self._reduced(block, *self._projected(h)))
        h = h if cpu.runs(self.weight) else ops.dense(h)  # a device needs the copy for the scores
        weights = self.head_weights()
        a, b = (weights @ self.attention).permute(2, 1, 0)
        sums = self._attended(block, h, ops.scores(h, a), ops.scores(ops.own_rows(block, h), b))
        return self.with_root(block, h, self._joined((sums.transpose(0, 1) @ weights).transpose(0, 1)))
