"""GraphSAGE in plain torch, sampled on the device without replacement.

Every shape is fixed, so no step waits for the device and a CUDA graph can replay it. Inner hops are deduplicated.
The outermost needs no renumbering: its neighbours are averaged straight from the feature table.
"""

from itertools import islice
from typing import NamedTuple

import torch
import torch.nn.functional as F

from benchmarks.speed.sides.data import Step
from benchmarks.speed.sides.network import Network, stepper

_TRIAL_BATCHES, _HEADROOM = 16, 1.02  # a hop has room for this times the most new nodes of those batches
_STEPS_BEFORE_CAPTURE = 3


def distinct_picks(degrees, count):
    """Floyd's sampling, all draws at once: [nodes, count] positions. Those at or past a node's degree are void."""
    slots = torch.arange(count, device=degrees.device)
    spare = (degrees - count).clamp_(min=0)[:, None]
    tops = spare + slots
    draws = torch.randint(2**62, tops.shape, device=degrees.device) % (tops + 1)
    # A draw is taken if an earlier slot drew it, or fell back on it as its top. Doubling follows such chains.
    taken = (draws[:, :, None] == draws[:, None, :]).tril_(-1).any(2)
    link = torch.where(draws >= spare, draws - spare, slots)
    for _ in range((count - 1).bit_length()):
        taken, link = taken | taken.gather(1, link), link.gather(1, link)
    return torch.where(taken, tops, draws)


class Hop(NamedTuple):
    rows: torch.Tensor | None  # the destinations among the sources, or None where they are the first
    columns: torch.Tensor  # [destinations, fan-out]
    real: torch.Tensor  # which of the columns are edges


class Sampler:
    """Node `padding`, one past the last, has no edges and fills the unused places."""

    def __init__(self, indptr, indices, fanouts, trial_batches):
        self.indptr, self.indices, self.fanouts = indptr, indices, fanouts[::-1]
        self.degrees, self.padding = F.pad(indptr.diff(), (0, 1)), len(indptr) - 1
        self.room = []
        for count in self.fanouts[:-1]:
            reached = [self._reached(nodes, self._neighbours(nodes, count)[0]) for nodes in trial_batches]
            self.room.append(int(_HEADROOM * max(int(mask.sum()) for mask in reached)))
            trial_batches = [
                torch.cat([old, new.nonzero()[:, 0]]) for old, new in zip(trial_batches, reached)
            ]

    def _neighbours(self, nodes, count):
        degrees = self.degrees[nodes]
        picks = distinct_picks(degrees, count)
        real = picks < degrees[:, None]
        neighbours = self.indices[(self.indptr[nodes][:, None] + picks) * real]
        return torch.where(real, neighbours, nodes[:, None]), real

    def _reached(self, nodes, neighbours):
        mask = torch.zeros(self.padding + 1, dtype=torch.bool, device=nodes.device)
        return mask.index_fill_(0, neighbours.flatten(), True).index_fill_(0, nodes, False)

    def __call__(self, nodes):
        """The hops, input layer first. A node that finds no room loses its edges, which the count of edges shows."""
        hops = []
        for count, room in zip(self.fanouts, self.room):
            neighbours, real = self._neighbours(nodes, count)
            own = torch.arange(len(nodes), device=nodes.device)
            rank = self._reached(nodes, neighbours).cumsum(0)
            new = torch.searchsorted(rank[:-1], torch.arange(1, room + 1, device=nodes.device))
            columns = rank.add_(len(nodes) - 1).index_copy_(0, nodes, own)[neighbours]
            real &= columns < len(nodes) + room
            hops.append(Hop(None, torch.where(real, columns, own[:, None]), real))
            nodes = torch.cat([nodes, new])
        return [Hop(nodes, *self._neighbours(nodes, self.fanouts[-1])), *reversed(hops)]


class _Layer(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.root = torch.nn.Linear(inputs, outputs)
        self.neighbours = torch.nn.Parameter(torch.empty(inputs, outputs))

    def forward(self, hop, h):
        weights = (hop.real / hop.real.sum(1, keepdim=True).clamp_(min=1)).to(h.dtype)
        mean = F.embedding_bag(hop.columns, h, mode="sum", per_sample_weights=weights)
        z = self.root(h[: len(mean)] if hop.rows is None else h.index_select(0, hop.rows))
        return z.addmm_(mean.to(z.dtype), self.neighbours.to(z.dtype))


def network(job):
    return Network(job, _Layer, lambda layer: (layer.root.weight.T, layer.neighbours, layer.root.bias))


def _replayed(take_step, batches):
    seeds, stream, graph = batches[0].clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    batches = iter(batches)
    for batch in islice(batches, _STEPS_BEFORE_CAPTURE):  # these make the optimiser's state
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step = take_step(batch)
        torch.cuda.current_stream().wait_stream(stream)
        yield step
    with torch.cuda.graph(graph, stream=stream):
        step = take_step(seeds)
    for batch in batches:
        seeds.copy_(batch)
        graph.replay()
        yield step._replace(edges=step.edges.clone(), loss=step.loss.clone())


def train(data, job, replay=False):
    """`replay` captures the whole step, sampling included, as a CUDA graph. On the CPU it changes nothing."""
    indptr, indices, labels = (data.on(job.device, name) for name in ("indptr", "indices", "labels"))
    features = F.pad(data["features"].to(job.device), (0, 0, 0, 1))
    batches, model = data.stream(job).to(job.device).split(job.batch), network(job)
    sampler = Sampler(indptr, indices, job.fanouts, batches[:_TRIAL_BATCHES])

    def loss_of(seeds):
        hops = sampler(seeds)
        edges = torch.cat([hop.real.flatten() for hop in hops]).sum()
        return F.cross_entropy(model(hops, features), labels[seeds]), Step(0, edges)

    replay = replay and job.device == "cuda"
    take_step = stepper(model, job, loss_of, capturable=replay)
    return _replayed(take_step, batches) if replay else map(take_step, batches)
