"""Train, validation and test sets, as one code per node."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.workspace import Workspace

GIVEN, RANDOM, BY_TIME = "given", "random", "time"
# Dealing in turn keeps the shares both within each stratum and overall, however small the strata are.
_HAND = np.array([SPLIT_CODES[name] for name in ("train", "val", "train", "test", "train")], np.uint8)


def from_members(members: Mapping[str, Any], count: int, where: Any) -> np.ndarray:
    """Codes from each split's node numbers, or from its boolean mask."""
    codes = np.zeros(count, np.uint8)
    for name, given in members.items():
        rows = np.asarray(given).reshape(-1)
        if rows.dtype == bool:
            if len(rows) != count:
                raise DglsampError(f"{where}: the {name} mask has {len(rows):,} values for {count:,} nodes.")
            rows = np.flatnonzero(rows)
        if len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= count):
            raise DglsampError(f"{where}: the {name} set must list node numbers from 0 to {count - 1}.")
        rows = rows.astype(np.int64)
        if (twice := rows[codes[rows] > 0]).size:
            raise DglsampError(
                f"{where}: {len(twice):,} nodes of the {name} set are in another set too, such as the "
                f"node in row {twice[0] + 1:,}. Put each node in one set."
            )
        codes[rows] = SPLIT_CODES[name]
    return codes


def from_masks(masks: Mapping[str, np.ndarray], count: int, where: Any) -> dict[str, np.ndarray]:
    """Schemes from masks of shape [n], or [k, n] or [n, k] for k schemes. A plain mask serves them all."""
    stacks = {
        name: np.atleast_2d(mask.T if len(mask) == count else mask) != 0 for name, mask in masks.items()
    }
    schemes = max(map(len, stacks.values()), default=0)
    return {
        GIVEN if schemes == 1 else str(k): from_members(
            {name: stack[k % len(stack)] for name, stack in stacks.items()}, count, where
        )
        for k in range(schemes)
    }


def stratified(strata: np.ndarray, seed: int) -> np.ndarray:
    """A 60/20/20 split of each stratum. Stratum -1 is in no split."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(strata >= 0))
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    codes = np.zeros(len(strata), np.uint8)
    codes[dealt] = np.resize(_HAND, len(dealt))
    first_of_stratum = dealt[np.diff(strata[dealt], prepend=-1) > 0]
    codes[first_of_stratum[np.bincount(strata[dealt])[strata[first_of_stratum]] == 1]] = SPLIT_CODES["train"]
    return codes


def by_time(labels: Labels | None, times: np.ndarray | None) -> np.ndarray | None:
    """The earliest 60% of the labelled rows train and the latest 20% test, as nearly as whole times allow.

    None unless they have three different times.
    """
    if labels is None or times is None:
        return None
    _, ranks, sizes = np.unique(times[labels.labelled], return_inverse=True, return_counts=True)
    if len(sizes) < len(SPLIT_CODES):
        return None
    shares = sizes.cumsum() / len(ranks)
    last_train = int(abs(shares[:-2] - 0.6).argmin())
    middle = (1 + shares[last_train]) / 2
    last_val = last_train + 1 + int(abs(shares[last_train + 1 : -1] - middle).argmin())
    codes = np.zeros(len(times), np.uint8)
    codes[labels.labelled] = 1 + (ranks > last_train) + (ranks > last_val)
    return codes


def strata_of(labels: Labels) -> np.ndarray:
    values = labels.values
    if labels.kind != "classes":
        return values if labels.classes else labels.labelled - 1
    strata = np.zeros(len(values), np.int32)
    for label in np.argsort(
        -np.count_nonzero(values > 0, axis=0), kind="stable"
    ):  # each node's rarest label wins
        strata[values[:, label] > 0] = label + 1
    return np.where(labels.labelled, strata, -1)


def settle(nodes: Nodes, name: str | None, seed: int, work: Workspace) -> dict[str, np.ndarray]:
    """The schemes to store: the given ones without their unlabelled nodes, or else a made one.

    `name` says whose they are, where other nodes or the links may have a split too.
    """
    if not nodes.splits:
        start = f"No split was given{f' for {name}' if name else ''}, so a"
        if (codes := by_time(nodes.labels, nodes.times)) is not None:
            work.note(f"{start} 60/20/20 split was made by time, in which the earliest train.")
            return {BY_TIME: codes}
        if nodes.labels or name is None:
            why = ": a split by time needs three times" if nodes.labels and nodes.times is not None else ""
            work.note(f"{start} stratified 60/20/20 split was made with seed {seed}{why}.")
        strata = strata_of(nodes.labels) if nodes.labels else np.zeros(len(nodes.ids), np.int32)
        return {RANDOM: stratified(strata, seed)}
    if nodes.labels is None:
        return nodes.splits
    labelled = nodes.labels.labelled
    if lost := max(np.count_nonzero(codes[~labelled]) for codes in nodes.splits.values()):
        work.note(f"{lost:,} nodes have no label and were taken out of their split.")
    return {scheme: codes * labelled for scheme, codes in nodes.splits.items()}


def extend(
    scheme: str,
    codes: np.ndarray,
    waiting: np.ndarray,
    labels: Labels | None,
    times: np.ndarray | None,
    seed: int,
) -> bool:
    """Gives the `waiting` nodes their `codes` in the way that the others got theirs. False for a given scheme."""
    if scheme == BY_TIME and times is not None:
        last_train, last_val = (times[(codes > 0) & (codes <= code)].max() for code in (1, 2))
        codes[waiting] = 1 + (times[waiting] > last_train) + (times[waiting] > last_val)
    elif scheme == RANDOM:
        strata = strata_of(labels) if labels else np.zeros(len(codes), np.int32)
        dealt = np.random.default_rng([seed, len(codes)]).permutation(waiting)
        dealt = dealt[np.argsort(strata[dealt], kind="stable")]
        own = strata[dealt]
        turns = np.bincount(strata[codes > 0], minlength=own[-1] + 1)[own]  # each stratum's deal goes on
        codes[dealt] = _HAND[(turns + np.arange(len(own)) - np.searchsorted(own, own)) % len(_HAND)]
    return scheme == RANDOM or (scheme == BY_TIME and times is not None)
