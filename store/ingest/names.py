"""What column names usually mean. Case, spaces and punctuation do not count."""

import re


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = _set("id nodeid node nodeidx nodeindex nid vertex vertexid")
ID_WORDS = _set("id ids idx uuid guid uid")
SOURCE = _set("src source from startid head citing follower sender parent u")
TARGET = _set("dst dest destination target tgt to endid tail cited followee followed receiver child v")
WEIGHT = _set("weight weights edgeweight")
LABEL = _set("label labels class classes target y classlabel nodelabel classid labelid classname labelname")
LIKELY_LABEL = _set("category subject topic")
LABEL_WORDS = _set("label labels class classes target")
SPLIT = _set("split splits set subset datasplit")
PART = _set("part partition cluster community shard partid partitionid clusterid assignment")
FEATURE_KEY = _set("feature featureid featureindex featureidx featurename featid")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "va"), "val"),
    **dict.fromkeys(("test", "testing", "te", "holdout", "heldout"), "test"),
}
# Kinds of thing that are numbered apart, so that user 1 is not item 1.
ENTITIES = (
    _set("user customer client buyer member person author reviewer student patient actor"),
    _set("item product movie film book song track artist article paper business video game course asin"),
    _set("drug compound"),
    _set("gene protein"),
    _set("disease"),
    _set("tag group merchant"),
)
_FILLER = ID | ID_WORDS | _set("name index key")
_USUAL = ID.union(SOURCE, TARGET, WEIGHT, LABEL, SPLIT, FEATURE_KEY) | _set("user item name friend part")


def words(name: str) -> list[str]:
    """Neo4j's `:START_ID(Person)` and `age:int` name an id space and a type, which are no part of the name."""
    name = re.sub(
        r"(?<=ID)\(.*\)$|:(int|long|float|double|boolean|string)(\[\])?$|.+(?=:\w*ID\b)", "", name[:200]
    )
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", name)]


def plain(name: str) -> str:
    return "".join(words(name))


def names_end(name: str, end: frozenset[str]) -> bool:
    """Whether a column is called like `src`, `source_id` or `FromNodeId`, for `end` SOURCE."""
    core = [word for word in words(name) if word not in _FILLER]
    return len(core) == 1 and (core[0] in end or (is_id_like(name) and f"{core[0]}id" in end))


def is_usual(cell: str) -> bool:
    """Whether a cell is a usual name for a column. `node_1` may be an id, so a name with a number is not."""
    if len(cell) < 2 or re.search(r"[\d#@]", cell):
        return False
    return (
        plain(cell) in _USUAL
        or (is_id_like(cell) and len(words(cell)) < 4)
        or names_end(cell, SOURCE | TARGET)
    )


def is_id_like(name: str) -> bool:
    return (
        is_row_counter(name) or plain(name) in ID | {"index"} or bool(ID_WORDS.intersection(words(name)[-1:]))
    )


def is_row_counter(name: str) -> bool:
    """The index that pandas and R write beside a table."""
    return name.startswith(("Unnamed: ", "__index_level_"))


def is_numbered(name: str) -> bool:
    """One of a series such as f0, f1, ..."""
    return name[-1:].isdigit() and not is_row_counter(name)


def numbered_pair(columns: list[str]) -> bool:
    """Whether the first two names are like `node1` and `node2`."""
    stems = {name[:-1] for name in columns[:2]}
    endings = "".join(words(name)[-1] if words(name) else "" for name in columns[:2])
    return len(stems) == 1 and len(min(stems)) > 1 and endings in ("12", "ab")


def is_entity(name: str) -> bool:
    """Whether a column is called like `user` or `item_id`."""
    core = [word for word in words(name) if word not in _FILLER]
    return len(core) == 1 and any(core[0] in kind for kind in ENTITIES)


def names_types(name: str) -> bool:
    """Whether a column says what type a node or an edge is, as in the exports of graph databases."""
    parts = set(words(name))
    return name in ("~label", ":LABEL", ":TYPE") or bool(
        parts & (SOURCE | TARGET) and parts & {"type", "ntype"}
    )


def id_space(name: str) -> frozenset[str] | None:
    """The kind of thing that a column's ids name, where its name says so."""
    if declared := re.search(r"ID\((.+)\)$", name):
        return frozenset([declared[1]])
    return next((kind for kind in ENTITIES if kind.intersection(words(name))), None)


def mask_of(name: str) -> str | None:
    """The split whose mask a column such as `train_mask` or `is_val` is."""
    rest = "".join(word for word in words(name) if word not in ("is", "in", "mask", "set", "split"))
    return SPLIT_WORDS.get(rest) if len(rest) > 2 else None
