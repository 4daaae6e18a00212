"""Triton kernels. No two programs write one place and every load is masked, so the interpreter can vouch for them.

Sizes and pointers are not specialised on: a batch's arrays are views at any offset, and each variant compiles anew.
"""

# mypy: disable-error-code="no-untyped-def"
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["offsets", "columns", "weights", "own"])
def weighted_sum(
    offsets,
    columns,
    weights,
    own,
    x,
    out,
    width,
    x_stride,
    out_stride,
    WITH_OWN: tl.constexpr,
    ENTRIES: tl.constexpr,
    TILE: tl.constexpr,
):
    """out[i] = sum of weights[e] * x[columns[e]] in float32, behind a copy of x[own[i]] with WITH_OWN.

    A program makes TILE columns of one row, from ENTRIES of its entries at a time.
    """
    row = tl.program_id(0).to(tl.int64)
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inside, target = j < width, out + row * out_stride + j
    start, end = tl.load(offsets + row), tl.load(offsets + row + 1)
    total = tl.zeros((ENTRIES, TILE), tl.float32)
    while start < end:
        e = start + tl.arange(0, ENTRIES)
        sources = tl.load(columns + e, mask=e < end, other=0).to(tl.int64)
        factors = tl.load(weights + e, mask=e < end, other=0).to(tl.float32)
        wanted = (e < end)[:, None] & inside[None, :]
        rows = tl.load(x + sources[:, None] * x_stride + j[None, :], mask=wanted, other=0)
        total += factors[:, None] * rows.to(tl.float32)
        start += ENTRIES
    if WITH_OWN:
        own_row = tl.load(x + tl.load(own + row).to(tl.int64) * x_stride + j, mask=inside, other=0)
        tl.store(target, own_row.to(tl.float32).to(out.dtype.element_ty), mask=inside)
        target += width
    tl.store(target, tl.sum(total, 0).to(out.dtype.element_ty), mask=inside)


@triton.jit
def _below(keys, counters, limits):
    """kernels/cpu/random.py's `below`."""
    z = keys.to(tl.uint64) + counters.to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    z, wide = z ^ (z >> 31), limits.to(tl.uint64)
    return (((z >> 32) * wide + ((z & 0xFFFFFFFF) * wide >> 32)) >> 32).to(tl.int32)


@triton.jit(do_not_specialize=["offsets", "entries", "keys", "counters", "places", "count", "fanout"])
def choose_entries(
    offsets,
    entries,
    keys,
    counters,
    places,
    count,
    fanout,
    REPLACE: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
):
    """Fill each of `count` segments of `places` with uniform numbers below entries[i]: distinct ones, unless REPLACE.

    Segment i draws with keys[i], from counters[i] on. A program makes ROWS segments of at most WIDTH numbers.
    """
    i = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    j, real = tl.arange(0, WIDTH)[None, :], i < count
    first = tl.load(offsets + i, mask=real, other=0)
    wanted = (tl.load(offsets + i + 1, mask=real, other=0) - first).to(tl.int32)
    limit = tl.load(entries + i, mask=real, other=0).to(tl.int32)
    key, counter = tl.load(keys + i, mask=real, other=0), tl.load(counters + i, mask=real, other=0) + j
    if REPLACE:
        choice = _below(key, counter, limit)
    else:  # Floyd's algorithm
        top = limit - wanted + j
        choice = _below(key, counter, top + 1)
        for step in range(1, fanout):
            latest = tl.sum(tl.where(j == step, choice, 0), 1)[:, None]
            taken = tl.sum(((j < step) & (choice == latest)).to(tl.int32), 1)[:, None]
            choice = tl.where((j == step) & (taken > 0), top, choice)
        choice = tl.where(wanted == limit, j, choice)
    tl.store(places + first + j, choice.to(tl.int64), mask=j < wanted)
