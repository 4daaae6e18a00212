"""The pieces that dglsamp writes by hand, beside what torch offers for them: `python -m benchmarks.plumbing`.

Each figure is the CPU time of one thread, the best of several turns that alternate between the two sides.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.testing import assert_close

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.nn.lstm import LSTMConv
from dglsamp.runtime.process import reused_memory
from dglsamp.training.adam import Adam

Row = tuple[str, float, float]  # what is measured, our seconds and torch's
TURNS = 5

FIRST_STEP = """
import time, torch
from dglsamp.training.adam import Adam
p = torch.ones(8, requires_grad=True)
p.grad = torch.ones(8)
start = time.process_time()
{}.step()
print(time.process_time() - start)
"""


def best_seconds(*sides: Callable[[], object], calls: int = 1) -> list[float]:
    def seconds(side: Callable[[], object]) -> float:
        start = time.process_time()
        for _ in range(calls):
            side()
        return (time.process_time() - start) / calls

    return [min(times) for times in zip(*(map(seconds, sides) for _ in range(TURNS)))]


def optimiser() -> Iterator[Row]:
    first = [
        min(float(subprocess.check_output([sys.executable, "-c", FIRST_STEP.format(made)])) for _ in range(2))
        for made in ("Adam([p], [], 0.01, 0)", "torch.optim.Adam([p], 0.01, fused=True)")
    ]
    yield "Adam: creation and first step in a new process", *first
    parameters = list(nn.Sequential(nn.Linear(200, 256), nn.Linear(512, 47)).parameters())
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    ours, theirs = Adam(parameters, [], 0.01, 0), torch.optim.Adam(parameters, 0.01, fused=True)
    yield "Adam: a later step", *best_seconds(ours.step, theirs.step, calls=200)


def forward_and_backward(
    forward: Callable[[], torch.Tensor], *parameters: torch.Tensor
) -> Callable[[], object]:
    grad = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), parameters, grad)


def product(rows: int, inputs: int, outputs: int) -> Row:
    x, weight, bias = torch.randn(rows, inputs), torch.randn(inputs, outputs), torch.randn(outputs)
    parameters = weight.requires_grad_(), bias.requires_grad_()
    ours = partial(ops.Affine(x, weight, bias).activated, 0.5)

    def theirs() -> torch.Tensor:
        return F.dropout(torch.addmm(bias, x, weight).relu_(), 0.5)

    name = f"Product, ReLU and dropout, with backward: {rows:,} x {inputs} x {outputs}"
    return name, *best_seconds(*(forward_and_backward(side, *parameters) for side in (ours, theirs)))


def bare_product(rows: int, inputs: int, outputs: int) -> Row:
    """Torch's dropout is slow enough to hide a slow product, so this leaves it out."""
    x, weight, bias = torch.randn(rows, inputs), torch.randn(inputs, outputs), torch.randn(outputs)
    parameters = weight.requires_grad_(), bias.requires_grad_()
    sides = partial(ops.linear, x, weight, bias), partial(torch.addmm, bias, x, weight)
    name = f"Product alone, with backward: {rows:,} x {inputs} x {outputs}"
    return name, *best_seconds(*(forward_and_backward(side, *parameters) for side in sides))


def lstm(case: str, degrees: torch.Tensor, sources: int, inputs: int, trains: bool) -> Row:
    offsets, width = F.pad(degrees.cumsum(0), (1, 0)), 128
    columns = torch.randint(sources, (int(offsets[-1]),))
    block, x = Block(offsets, columns, torch.ones(len(columns)), sources), torch.randn(sources, inputs)
    layer, library = LSTMConv(inputs, width, False, width, False).eval(), nn.LSTM(inputs, width)
    with torch.no_grad():
        library.weight_ih_l0.copy_(layer.message_weight.T)
        library.weight_hh_l0.copy_(layer.state_weight.T)
        library.bias_ih_l0.zero_()
        library.bias_hh_l0.zero_()

    def ours() -> torch.Tensor:
        return layer.combine(block, layer.message(x))

    def theirs() -> torch.Tensor:
        edges, sizes, longest_first = layer.reading_order(block)
        return library(PackedSequence(x[columns[edges]], torch.tensor(sizes), longest_first))[1][0][0]

    with torch.set_grad_enabled(trains):
        assert_close(ours(), theirs(), atol=1e-4, rtol=1e-4)
        if not trains:
            return f"LSTM, {case}", *best_seconds(ours, theirs)
        sides = (
            forward_and_backward(ours, layer.message_weight, layer.state_weight, layer.gate_bias),
            forward_and_backward(theirs, *library.parameters()),
        )
        return f"LSTM, {case}, with backward", *best_seconds(*sides)


def rows() -> Iterator[Row]:
    yield from optimiser()
    for shape in ((11_000, 200, 256), (5_000, 1204, 128)):
        yield product(*shape)
        yield bare_product(*shape)
    yield lstm("10 neighbours, 100 features", torch.full((1024,), 10), 9_000, 100, trains=True)
    yield lstm("25 neighbours, 602 features", torch.full((512,), 25), 6_000, 602, trains=True)
    skewed = torch.empty(2_000).log_normal_(2, 1).long() + 1
    yield lstm("whole neighbourhoods, 100 features", skewed, 2_000, 100, trains=False)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("| Piece | dglsamp, ms | torch, ms | Ratio |\n|---|---|---|---|")
    with reused_memory():
        for name, ours, theirs in rows():
            print(f"| {name} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} | {theirs / ours:.1f} |", flush=True)
