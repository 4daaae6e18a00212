"""What each column of a node table is for, from the options, the names and the first rows."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dglsamp.store import ids
from dglsamp.store.errors import DglsampError
from dglsamp.store.sources import cells, names
from dglsamp.store.sources.options import NONE, TableOptions
from dglsamp.store.sources.table import Table

_NARROW = 32  # in a wider table only the first column, and those named like one, can be the id
_LARGEST_EXACT_FLOAT32 = 2**24


@dataclass
class Roles:
    id: str | None = None  # None: a row's number is its id
    labels: list[str] = field(default_factory=list)
    split: str | None = None
    masks: dict[str, str] = field(default_factory=dict)  # split: column
    assignment: str | None = None
    features: list[str] = field(default_factory=list)
    features_are_chosen: bool = False
    others: list[str] = field(default_factory=list)

    def taken(self) -> list[str]:
        given = (self.id, *self.labels, self.split, *self.masks.values(), self.assignment)
        return list(dict.fromkeys(name for name in given if name is not None))


def _given(table: Table, name: str) -> list[str]:
    return [cell for cell in table.sample(name) if not cells.is_missing(cell)]


def _is_distinct(table: Table, name: str) -> bool:
    """Whether the column tells the first rows apart, allowing for repeated ones."""
    sample = table.sample(name)
    distinct = set(sample)
    is_flag = len(sample) > 2 and distinct <= {"0", "1", "0.0", "1.0"}
    if is_flag or table.kind(name) not in ("whole", "text") or 3 * len(distinct) < len(sample):
        return False
    if 3 * len(distinct) >= 2 * len(sample):
        return True
    samples = (table.sample(other) for other in table.names[:_NARROW] if table.kind(other) != "list")
    return len(distinct) == len(set(zip(*samples)))


def _share_named(table: Table, columns: list[str], named: pa.Array) -> list[float]:
    """For each column, the share of its first cells that the edges name."""
    samples = [ids.finish(pa.array(table.sample(name), pa.large_string())) for name in columns]
    return [float(np.mean(ids.find(sample, named) >= 0)) if len(sample) else 0.0 for sample in samples]


def _find_id(table: Table, taken: list[str], kind: str, named: pa.Array) -> str | None:
    free = [name for name in table.names if name not in taken]
    if not free or (len(table.names) == 1 and kind != "nodes" and names.plain(free[0]) not in names.ID):
        return None
    exact = [name for name in free if names.plain(name) in names.ID]
    likely = [name for name in free if names.is_id_like(name) and _is_distinct(table, name)]
    first = next((name for name in free if not names.is_row_counter(name)), free[0])
    usual = [first] if _is_distinct(table, first) else []
    if table.has_header and table.kind(first) == "whole":
        usual = [name for name in usual if not name[-1].isdigit()]  # not f0 or x_1
    others = [name for name in free if table.kind(name) == "text" and _is_distinct(table, name)]
    # A counter matches small ids by chance, so it comes last, and not at all beside a column called id.
    counters = [name for name in likely if names.is_row_counter(name)]
    ranked = [*exact, *(name for name in likely if name not in counters), *usual]
    ranked += (others if len(free) <= _NARROW else []) + ([] if exact else counters)
    ranked = list(dict.fromkeys(ranked))
    if len(ranked) < 2 and (kind == "nodes" or exact):
        return ranked[0] if ranked else None
    shares = dict(zip(ranked, _share_named(table, ranked, named)))
    best = [name for name in ranked if shares[name] > 0]
    peers = exact if set(best) & set(exact) else set(likely) - set(counters)
    rivals = [name for name in best if name in peers]
    rivals = [name for name in rivals if 2 * shares[name] > max(shares[rival] for rival in rivals)]
    if len({tuple(table.sample(name)) for name in rivals}) > 1:
        raise table.ambiguous("the node id", rivals, "--id")
    unmatched = [name for name in ranked if kind == "nodes" or name in exact or table.kind(name) == "text"]
    return next(iter(rivals or best or unmatched), None)


def _is_categorical(table: Table, name: str) -> bool:
    given = _given(table, name)
    return 1 < len(set(given)) <= (len(given) - 1 if len(given) < 20 else 0.6 * len(given))


def _is_indicator(table: Table, name: str) -> bool:
    flags = {"0", "1", "0.0", "1.0", "0,0", "1,0", "-1", *cells.TRUTHS}
    return table.kind(name) == "whole" and all(
        cell.lower() in flags or ("e+" in cell and float(cell) in (0, 1)) for cell in set(_given(table, name))
    )


def _is_coordinate(table: Table, name: str) -> bool:
    return name.lower() == "y" and table.find("x") is not None


def _find_labels(table: Table, free: list[str], kind: str) -> list[str]:
    named = [name for name in free if names.plain(name) in names.LABEL]
    if len(named) > 1 or any(table.kind(name) == "fraction" for name in named):
        named = [name for name in named if not _is_coordinate(table, name)]
    likely = [name for name in free if names.plain(name) in names.LIKELY_LABEL]
    varied = [name for name in named if len(set(table.sample(name))) > 1 or table.kind(name) == "list"]
    numbered = [name for name in free if names.LABEL_WORDS.intersection(names.words(name)[:1])]
    if len(numbered) > 1 and all(_is_indicator(table, name) for name in numbered) and not named:
        return numbered
    guesses = [[name for name in varied if names.plain(name) == "label"] or varied or likely or named]
    if kind != "features":
        rest = [name for name in free if not names.is_id_like(name) and table.kind(name) != "empty"]
        if kind == "labels" and (len(rest) == 1 or all(_is_indicator(table, name) for name in rest)):
            return guesses[0] if len(guesses[0]) == 1 else rest
        guesses.append([name for name in rest if names.LABEL_WORDS.intersection(names.words(name))])
        usable = ("text", "whole") if kind == "labels" or len(rest) == 1 else ("text",)
        guesses.append([name for name in rest if table.kind(name) in usable and _is_categorical(table, name)])
        if not table.has_header and rest and table.kind(rest[-1]) == "text":
            guesses.insert(0, rest[-1:])
        if kind == "labels":
            guesses.append(rest)
    found = next(filter(None, guesses), [])
    if len(found) > 1:
        raise table.ambiguous("the label", found, "--label, or pass --label none")
    return found


def _is_split(table: Table, name: str) -> bool:
    values = {cell.lower() for cell in _given(table, name)}
    says_so = bool(values) and values <= names.SPLIT_WORDS.keys() and any(len(value) > 3 for value in values)
    return says_so or names.plain(name) in ("split", "splits")


def _find_split(table: Table, roles: Roles, free: list[str]) -> None:
    textual = [name for name in free if table.kind(name) == "text" or names.plain(name) in names.SPLIT]
    found = [name for name in textual if _is_split(table, name)]
    found = [name for name in found if names.plain(name) in names.SPLIT] or found
    if len(found) > 1:
        raise table.ambiguous("the split", found, "--split")
    if found:
        roles.split = found[0]
        return
    masks = {split: name for name in free if (split := names.mask_of(name)) and _is_indicator(table, name)}
    if "train" in masks and len(masks) > 1 or any("mask" in names.words(name) for name in masks.values()):
        roles.masks = masks


def _may_be_feature(table: Table, name: str, roles: Roles) -> bool:
    """Ids, labels and splits under any name are not features, whether or not they are used as such."""
    words, kind = set(names.words(name)), table.kind(name)
    if kind == "other" or names.is_id_like(name) or (kind == "text" and _is_split(table, name)):
        return False
    if names.plain(name) in names.SPLIT or "mask" in words and names.mask_of(name):
        return False
    echoes = words & names.LABEL_WORDS or any(
        set() < set(names.words(label)) < words for label in roles.labels
    )
    echoes = echoes or (names.plain(name) in names.LABEL and not _is_coordinate(table, name))
    if table.has_header and echoes and kind != "fraction":
        return False
    if kind == "whole" and _is_distinct(table, name):
        return not all(
            len(cell.split(".")[0]) > len(str(_LARGEST_EXACT_FLOAT32)) for cell in _given(table, name)
        )
    return True


def assign(table: Table, kind: str, options: TableOptions, named: pa.Array) -> Roles:
    """`kind` is "nodes", "features" or "labels"; `named` holds the ids that the edges name."""
    table.refuse_repeated_names()
    roles = Roles()
    if options.label not in (None, NONE):
        roles.labels = table.columns(options.label, "--label")
    for role in ("id", "split", "assignment"):
        if (key := getattr(options, role)) not in (None, NONE):
            setattr(roles, role, table.column(key, f"--{role}"))
    if roles.id in roles.labels:
        raise DglsampError(f"{table.where}: {roles.id!r} cannot be both the id and the label. Change one.")
    if options.feature_columns not in (None, NONE):
        roles.features = table.columns(options.feature_columns, "--feature-columns")
        roles.features_are_chosen = True

    def free() -> list[str]:
        taken = {*roles.taken(), *roles.features}
        return [name for name in table.names if name not in taken]

    if options.id is None:
        surely_id = [name for name in roles.features if names.plain(name) in names.ID]
        roles.id = _find_id(table, list({*roles.taken(), *roles.features} - {*surely_id}), kind, named)
    if options.split is None:
        _find_split(table, roles, free())
    if options.label is None:
        roles.labels = _find_labels(table, free(), kind)
    for name in set(roles.features).intersection(roles.taken()):
        raise DglsampError(
            f"{table.where}: {name!r} is the id, the label or the split, so it cannot be a feature. "
            "Take it out of --feature-columns."
        )
    if options.feature_columns is None:
        roles.features = [name for name in free() if _may_be_feature(table, name, roles)]
    roles.others = [name for name in free() if not names.is_row_counter(name)]
    return roles


def of_assignment(table: Table) -> Roles:
    """The columns of an --assignment table."""
    used = [name for name in table.names if table.kind(name) != "empty"] or table.names
    parts = [name for name in used if names.plain(name) in names.PART] or used[-1:]
    rest = [name for name in used if name not in parts]
    exact = [name for name in rest if names.plain(name) in names.ID]
    owners = exact or [name for name in rest if not names.is_row_counter(name)] or rest
    is_named = names.plain(parts[0]) in names.PART
    if len(parts) > 1 or len(owners) > 1 or (len(used) > 2 and not is_named):
        raise DglsampError(
            f"{table.where} must have one column of partitions, after an optional one of ids. Among more "
            "columns, call these two id and part."
        )
    return Roles(id=next(iter(owners), None), assignment=parts[0])
