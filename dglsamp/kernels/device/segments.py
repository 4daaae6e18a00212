"""Operations on an array that `offsets` cuts into consecutive segments, such as the rows of a CSR matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor


def numbers(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def offsets_of(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0))


def owners(offsets: Tensor, total: int) -> Tensor:
    """The segment of each of the `total` entries."""
    return torch.repeat_interleave(offsets.diff(), output_size=total)


def transpose(offsets: Tensor, columns: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transposed CSR structure, and where each of its entries came from. Entries past the last row stay so."""
    entries = numbers(len(columns), columns)
    ordered, order = columns.int().masked_fill(entries >= offsets[-1], width).sort(stable=True)
    bounds = torch.arange(width + 1, dtype=torch.int32, device=columns.device)
    return torch.searchsorted(ordered, bounds), torch.searchsorted(offsets[1:], order, right=True), order


def distinct_choices(choices: Tensor, tops: Tensor, segments: Tensor, longest: int) -> Tensor:
    """Floyd's algorithm, for all segments and steps at once.

    Entry e has drawn `choices[e]` from 0 to `tops[e]`, and tops count up by one within a segment. It takes its top
    instead if its choice is taken: because an earlier entry drew the same, or had that number as its top and took it.
    """
    entries = numbers(len(choices), choices)
    ordered, order = (segments << 31 | choices).sort(stable=True)
    repeats = torch.zeros_like(choices, dtype=torch.bool).index_copy_(
        0, order[1:], ordered[1:] == ordered[:-1]
    )
    # The entry whose top this choice is, if it is in the segment.
    earlier = (entries - (tops - choices)).clamp_(min=0)
    earlier = torch.where((segments[earlier] == segments) & (tops[earlier] == choices), earlier, entries)
    for _ in range((longest - 1).bit_length()):  # each round follows such chains twice as far
        repeats, earlier = repeats | repeats[earlier], earlier[earlier]
    return torch.where(repeats, tops, choices)
