"""What column names usually mean. Case, spaces and punctuation do not count."""

import re
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = _set("id nodeid node nodeidx nodeindex nid vertex vertexid")
ID_WORDS = _set("id ids idx uuid guid uid")
WEIGHT = _set("weight weights edgeweight")
LABEL = _set("label labels class classes target y classlabel nodelabel classid labelid classname labelname")
LIKELY_LABEL = _set("category subject topic")
IS_LINK = _set("label labels y edgelabel link islink isedge exists")
SPLIT = _set("split splits datasplit")
TIME = _set("time timestamp date datetime")
PART = _set("part partition cluster community shard partid partitionid clusterid assignment")
FEATURE_KEY = _set("feature featureid featureindex featureidx featurename featid")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "va"), "val"),
    **dict.fromkeys(("test", "testing", "te", "holdout", "heldout"), "test"),
}
# Each word for an edge's source, and the words for its destination that go with it.
_ENDS = dict.fromkeys(("src", "source", "origin"), "dst dest destination target tgt")
_ENDS |= {"from": "to", "start": "end", "u": "v", "head": "tail", "citing": "cited", "sender": "receiver"}
_ENDS |= {"parent": "child", "follower": "followee followed"}
_END_WORDS = _set(" ".join([*_ENDS, *_ENDS.values()]))
# Kinds of thing that are numbered apart, so that user 1 is not item 1.
_ENTITIES = (
    _set("user customer client buyer member person author reviewer student patient actor"),
    _set("item product movie film book song track artist article paper business video game course asin"),
    *map(_set, ("drug compound", "gene protein", "disease", "tag group merchant")),
)
_FILLER = ID | ID_WORDS | _END_WORDS | _set("name index key")
_USUAL = ID.union(WEIGHT, LABEL, SPLIT, FEATURE_KEY, _set("user item name friend part"))
# Neo4j's `:START_ID(Person)` and `age:int` name an id space and a type, which are no part of the name.
_NEO4J = r"(?<=ID)\(.*\)$|:(int|long|float|double|boolean|string)(\[\])?$|^\w+(?=:ID\b)"


@lru_cache(1 << 16)
def words(name: str) -> tuple[str, ...]:
    found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", re.sub(_NEO4J, "", name[:200]))
    return tuple(map(str.lower, found))


def plain(name: str) -> str:
    return "".join(words(name))


def among(columns: list[str], usual: frozenset[str]) -> list[str]:
    """The columns that have one of these usual names."""
    return [name for name in columns if plain(name) in usual]


def end_of(name: str) -> str | None:
    """The end of an edge that a name such as `source`, `to_user` or `FromNodeId` speaks of: "src" or "dst"."""
    ends = ["src" if word in _ENDS else "dst" for word in words(name) if word in _END_WORDS]
    return ends[0] if len(ends) == 1 else None


def subject(name: str) -> list[str]:
    """What is left of a name without its end and without words like id: `user` of `to_user_id`."""
    return [word for word in words(name) if word not in _FILLER]


def are_ends(first: str, second: str) -> bool:
    """Whether two names are like `src` and `dst`, or `from_user` and `to_user`."""
    partners = {partner for word in words(first) for partner in _ENDS.get(word, "").split()}
    return not partners.isdisjoint(words(second)) and subject(first) == subject(second)


def numbered_pair(columns: list[str]) -> bool:
    """Whether the first two names are like `node1` and `node2`."""
    parts = [words(name) for name in columns[:2] if len(name) > 2 and words(name)]
    return [part[-1] for part in parts] in (["1", "2"], ["a", "b"]) and parts[0][:-1] == parts[1][:-1]


def is_usual(cell: str) -> bool:
    """Whether a cell is a usual name for a column. `node_1` may be an id, so a name with a number is not."""
    if len(cell) < 2 or re.search(r"[\d#@{}']", cell):
        return False
    is_key = is_id_like(cell) and len(words(cell)) < 4
    return plain(cell) in _USUAL or is_key or bool(end_of(cell) and not subject(cell))


def is_id_like(name: str) -> bool:
    return is_row_counter(name) or plain(name) in (*ID, "index") or not ID_WORDS.isdisjoint(words(name)[-1:])


def _singular(name: str) -> str:
    return re.sub(r"(ie|y|e)$", "", name.removesuffix("s")).removesuffix("s")


def refers_to(name: str, node_type: str) -> bool:
    """Whether a column is called like the ids of a type: `driverId` or `driver`, for `drivers`."""
    return _singular("".join(word for word in words(name) if word not in ID_WORDS)) == _singular(
        plain(node_type)
    )


def speaks_of_time(name: str) -> bool:
    """Whether a column is called like `shipped_at` or `signup_ts`."""
    return not TIME.isdisjoint(words(name)) or words(name)[-1:] in (("at",), ("ts",))


def names_an_instant(name: str) -> bool:
    """Like `shipped_at`, `ship_date` and `date_paid`, but not `wait_time`, which may be a duration."""
    found, usual = words(name), TIME - {"time"}
    return bool(found) and (found[-1] in usual | {"at", "ts"} or found[0] in usual)


def may_name_a_time(name: str) -> bool:
    """Also `ship_year` and `paid_on`, which only their values can prove."""
    return speaks_of_time(name) or words(name)[-1:] in (("year",), ("step",), ("on",))


def is_row_counter(name: str) -> bool:
    """The index that pandas and R write beside a table."""
    return name.startswith(("Unnamed: ", "__index_level_"))


def is_entity(name: str) -> bool:
    """Whether a column is called like `user` or `item_id`."""
    return len(subject(name)) == 1 and any(subject(name)[0] in kind for kind in _ENTITIES)


def is_key(name: str) -> bool:
    return not is_row_counter(name) and (is_entity(name) or is_id_like(name))


def id_space(name: str) -> frozenset[str] | None:
    """The kind of thing that a column's ids name, where its name says so."""
    if declared := re.search(r"ID\((.+)\)$", name):
        return frozenset([declared[1]])
    return next((kind for kind in _ENTITIES if kind.intersection(words(name))), None)


def names_types(name: str) -> bool:
    """Whether a column says what type a node or an edge is, as in the exports of graph databases."""
    is_of_an_end = end_of(name) is not None and subject(name) in (["type"], ["ntype"])
    return is_of_an_end or name in ("~label", ":LABEL", ":TYPE")


def mask_of(name: str) -> str | None:
    """The split whose mask a column such as `train_mask` or `is_val` is."""
    return SPLIT_WORDS.get("".join(word for word in words(name) if word not in ("is", "in", "mask", "set")))
