"""The last steps for labels of any origin: what means no label, their kind, and the list of classes."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest.labels import check_size, encode, with_classes
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import NodeSchema
from dglsamp.store.workspace import Workspace

_FEW_CLASSES = 30


def _without(classes: list[Any], values: list[Any]) -> list[Any]:
    unwanted = set(map(str, values))
    return [name for name in classes if str(name) not in unwanted]


def _minus_one_means_no_label(labels: Labels, nodes: Nodes, schema: NodeSchema) -> bool:
    names = list(map(str, schema.classes or labels.classes))
    if labels.kind != "class" or schema.label_kind == "number" or "-1" not in map(str, labels.classes):
        return False
    if schema.classes or names in (["-1", "1"], ["-1", "0"]):
        return "-1" not in names
    if names != ["-1", "0", "1"]:
        return names[0] == "-1" or isinstance(labels.classes[0], str)
    if not nodes.splits:
        raise DglsampError(
            "The labels are -1, 0 and 1, so -1 could be a class or mean no label. Pass --unlabelled=-1, or "
            "--unlabelled none if it is a class."
        )
    return not any(codes[labels.values == 0].any() for codes in nodes.splits.values())


def _inferred_kind(labels: Labels) -> str:
    """Many scattered integers are amounts, not the codes of classes."""
    classes = labels.classes
    if len(classes) <= _FEW_CLASSES or labels.kind != "class":
        return labels.kind
    sizes = np.bincount(labels.values[labels.labelled])
    if not isinstance(classes[0], str):
        return "number" if classes[-1] - classes[0] > 1.5 * len(classes) and np.median(sizes) < 5 else "class"
    if np.median(sizes) < 2 and sizes.mean() < 2:
        raise DglsampError(
            f"The label holds names, not classes: it has {len(classes):,} different values for {sizes.sum():,} "
            "nodes. Choose another --label, or pass --label none or --label-kind class."
        )
    return "class"


def _as_kind(labels: Labels, kind: str) -> Labels:
    if labels.kind == "number" and kind != "number":
        codes, distinct = encode(pa.array(labels.values, from_pandas=True))
        labels = Labels(codes, labels.labelled, distinct.to_pylist())
    if labels.kind == kind:
        return labels
    if kind == "classes":
        check_size("The label", len(labels.classes), len(labels.values))
        flags = labels.values[:, None] == np.arange(len(labels.classes))
        return Labels(flags.view(np.int8), labels.labelled, labels.classes)
    if labels.kind == "classes" or isinstance(labels.classes[0], str):
        found = "several classes per node" if labels.kind == "classes" else listed(labels.classes, 4)
        raise DglsampError(
            f"The label should be one {kind} per node, but holds {found}. Change --label-kind."
        )
    return Labels(np.array([*labels.classes, np.nan], np.float64)[labels.values], labels.labelled, [])


def _in_order(labels: Labels, classes: list[Any], work: Workspace) -> Labels:
    if len(new := _without(labels.classes, classes)) == len(labels.classes):
        raise DglsampError(f"The label holds {listed(new, 4)}, and none of the classes {listed(classes, 4)}.")
    return after(classes, labels, work)


def after(classes: list[Any], labels: Labels, work: Workspace) -> Labels:
    """The labels with these `classes` first."""
    if new := _without(labels.classes, classes):
        work.note(f"The classes {listed(new, 6)} are new, and come after the others.")
    classes = [*classes, *new]
    return with_classes(labels, classes if len(set(map(type, classes))) == 1 else list(map(str, classes)))


def settle(nodes: Nodes, schema: NodeSchema, work: Workspace) -> Labels | None:
    """The labels as the schema says, which is completed here."""
    if (labels := nodes.labels) is None:
        return None
    marks = work.summary.setdefault("unlabelled", set())  # the words that the readers took for no label
    if schema.unlabelled is None:
        marks.update(["-1"] if _minus_one_means_no_label(labels, nodes, schema) else [])
        schema.unlabelled = sorted(marks)
    if labels.kind == "number":
        numbers = [float(mark) for mark in schema.unlabelled if re.fullmatch(r"-?\d+(\.\d*)?", mark)]
        values = np.where(np.isin(labels.values, numbers), np.nan, labels.values)
        labels = Labels(values, ~np.isnan(values), [])
    elif labels.kind == "class":
        labels = with_classes(labels, _without(labels.classes, schema.unlabelled))
    if not labels.labelled.any():
        return None
    schema.label_kind = schema.label_kind or _inferred_kind(labels)
    labels = _as_kind(labels, schema.label_kind)
    labels = _in_order(labels, schema.classes, work) if schema.classes and labels.classes else labels
    check_size("The label", len(labels.classes))
    schema.classes = labels.classes or None
    spellings: dict[str, list[str]] = {}
    for name in filter(lambda name: isinstance(name, str), labels.classes):
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    if similar := [name for group in spellings.values() if group[1:] for name in group]:
        work.note(f"The classes {listed(similar, 6)} are spelled almost alike, and were kept apart.")
    return labels
