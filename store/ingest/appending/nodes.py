"""A node type's old nodes followed by its new ones, with their labels and splits."""

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import row_runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest import classes, ids, splits
from dglsamp.store.ingest.additions import Gathered
from dglsamp.store.ingest.appending import rows
from dglsamp.store.ingest.labels import with_classes
from dglsamp.store.types import NodeType
from dglsamp.store.workspace import Workspace

_EMBEDDING_TOLERANCE = 2e-3  # a text's batch affects its last digits


def contradiction(where: str, one: NodeType, id: pa.Scalar, what: str) -> DglsampError:
    return DglsampError(
        f"{where}: the store has the {one.name} {id.as_py()!r} with {what}. An append changes nothing that is "
        "stored, so remove or correct that row, or ingest everything again."
    )


def _differing_features(
    old: FeatureBlock, new: FeatureBlock, count: int, is_half: bool
) -> tuple[int, int] | None:
    """A row and a column in which they differ."""
    for span in row_runs(count, 4 * old.width):
        stored, given = (block.dense(np.arange(span.start, span.stop)) for block in (old, new))
        given = given.astype(np.float16 if is_half and old.may_be_half else np.float32)
        tolerance = _EMBEDDING_TOLERANCE if "model" in (old.encoder or {}) else 0
        for row, column in np.argwhere(abs(stored - given) > tolerance)[:1]:
            return span.start + row, column
    return None


def _check_again(one: NodeType, old: Nodes, again: Nodes, where: str, work: Workspace) -> None:
    """A row for a node that the store has must say the same."""
    own, count = one.find(again.ids), len(again.ids)
    stored = old.reordered(own)

    def refuse(differs: np.ndarray, what: str) -> None:
        for row in np.flatnonzero(differs)[:1]:
            raise contradiction(where, one, again.ids[row], what)

    for before, after in zip(stored.features, again.features, strict=True):
        if found := _differing_features(before, after, count, old.float16):
            name = (
                before.column
                or (before.encoder or {}).get("column")
                or (before.names and before.names[found[1]])
            )
            refuse(np.arange(count) == found[0], f"another {name!r}" if name else "other features")
    if again.times is not None and one.times is not None:
        refuse((again.times != fmt.NEVER) & (again.times != one.times[own]), "another time")
    for name, dates in zip(one.date_names, () if one.dates is None else one.dates[own].T):
        refuse(again.dates[name] != dates, f"another {name!r}")
    encoded = {*one.date_names, *(block.encoder.get("column") for block in old.features if block.encoder)}
    for name, column in rows.stacked_columns(stored, again).items():
        if name in again.columns and name not in encoded:
            hashes = rows.column_hashes({name: column}, 2 * count, work)
            refuse(hashes[:count] != hashes[count:], f"another {name!r}")


class _Labelling:
    """The labels and given splits of all the nodes, as the files add to them."""

    def __init__(self, one: NodeType, everyone: pa.Array, work: Workspace) -> None:
        self.type, self.ids, self.work = one, everyone, work
        self.old_rows = np.append(np.arange(one.num_nodes), np.full(len(everyone) - one.num_nodes, -1))
        self.labels = (
            None
            if one.labels is None
            else Labels(one.labels, one.labelled, one.classes).reordered(self.old_rows)
        )
        self.given = np.zeros(len(everyone), np.uint8)  # the splits that the files give
        self.is_told = np.zeros(len(everyone), bool)  # whether a file with splits has the node

    def _refuse(self, named: np.ndarray, differs: np.ndarray, where: str, what: str) -> None:
        for row in named[differs][:1]:
            if row < self.type.num_nodes:
                raise contradiction(where, self.type, self.ids[row], f"another {what}")
            raise DglsampError(f"{where} and another table give {self.ids[row].as_py()!r} different {what}s.")

    def _add_labels(self, named: np.ndarray, new: Labels, where: str) -> None:
        old = self.labels or new.reordered(np.full(len(self.ids), -1))
        if old.kind != new.kind:
            raise DglsampError(
                f"{where} and another table hold different kinds of label. Give the labels in one."
            )
        if old.classes != new.classes:
            new = classes.after(old.classes, new, self.work)
            old = with_classes(old, new.classes)
        named, values = named[new.labelled], new.values[new.labelled]
        differs = (old.values[named] != values).reshape(len(named), -1).any(1)
        self._refuse(named, differs & old.labelled[named], where, "label")
        old.values[named], old.labelled[named], self.labels = values, True, old

    def add(self, named: np.ndarray, nodes: Nodes, where: str) -> None:
        """`named` has the row of each of the `nodes`, or -1."""
        kept = np.flatnonzero(named >= 0)
        if nodes.labels and nodes.labels.labelled[kept].any():
            self._add_labels(named[kept], nodes.labels.reordered(kept), where)
        for codes in list(nodes.splits.values())[:1]:
            named, codes = named[kept], codes[kept]
            self._refuse(
                named, (codes > 0) & (self.given[named] > 0) & (self.given[named] != codes), where, "split"
            )
            self.given[named], self.is_told[named] = np.maximum(codes, self.given[named]), True

    def splits(self, times: np.ndarray | None, by_id: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        one, labels, is_new = self.type, self.labels, self.old_rows < 0
        if labels and not one.label_kind and one.schemes == [splits.RANDOM]:  # which was made without labels
            given = {splits.GIVEN: self.given[by_id]} if self.given.any() else {}
            if given or times is not None:
                nodes = Nodes(self.ids, labels=labels.reordered(by_id), splits=given)
                nodes.times = None if times is None else times[by_id]
                settled, places = splits.settle(nodes, one.name, seed, self.work), np.argsort(by_id)
                return {name: codes[places] for name, codes in settled.items()}
        schemes = {
            name: np.append(one.split_codes(name), np.zeros(is_new.sum(), np.uint8)) for name in one.schemes
        }
        first, everyone = schemes[one.schemes[0]], np.arange(len(is_new))
        is_open = is_new if one.labels is None else ~np.append(one.labelled, np.zeros(is_new.sum(), bool))
        self._refuse(everyone, ~is_open & (self.given > 0) & (self.given != first), "The input", "split")
        first[is_open] = self.given[is_open]
        is_open = is_open & labels.labelled if labels else is_open
        for name, codes in schemes.items():
            if labels and (lost := np.count_nonzero(codes[~labels.labelled])):
                self.work.note(f"{lost:,} nodes have no label and were taken out of their split.")
                codes *= labels.labelled
            waiting = by_id[(is_open & ~(self.is_told & (codes is first)))[by_id]]
            if (
                len(waiting)
                and not splits.extend(name, codes, waiting, labels, times, seed)
                and codes is first
            ):
                self.work.note(
                    f"{len(waiting):,} new or newly labelled node(s) of {one.name} are in no split: the store's "
                    "split was given, and their rows give none."
                )
        return schemes


def grown_nodes(
    one: NodeType, found: Gathered, is_timed: bool, seed: int, work: Workspace
) -> tuple[Nodes, np.ndarray]:
    """All the nodes, old ones first; and their order by id."""
    old, new, table = rows.stored_rows(one, one.ids), found.new, found.files.get("nodes")
    where = table.where if table else "the nodes"
    if found.again:
        _check_again(one, old, found.again, where, work)
    nodes = rows.grown(one, old, new, pa.concat_arrays(ids.alike(one.ids, new.ids)), work)
    if one.times is not None:
        nodes.times = np.append(one.times, new.times if new.times is not None else np.empty(0, np.int64))
    for name, dates in zip(one.date_names, () if one.dates is None else one.dates.T):
        nodes.dates[name] = np.append(dates, new.dates[name])
    labelling = _Labelling(one, nodes.ids, work)
    labelling.add(np.arange(len(new.ids)) + one.num_nodes, new, where)
    if found.again:
        labelling.add(one.find(found.again.ids), found.again, where)
    if found.labelled is not None:
        labelling.add(found.labelled, found.files["labels"].nodes, found.files["labels"].where)
    by_id = nodes.in_order(is_timed)
    nodes.labels, nodes.splits = labelling.labels, labelling.splits(nodes.times, by_id, seed)
    return nodes, by_id
