"""What column names usually mean. Case, spaces and punctuation do not count."""

import re


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID = _set("id nodeid node nodeidx nodeindex nid vertex vertexid")
ID_WORDS = _set("id ids idx index uuid guid uid key unnamed")
SOURCE_WORDS = _set("src source from start head citing follower sender parent u")
TARGET_WORDS = _set("dst dest destination target tgt to end tail cited followee followed receiver child v")
WEIGHT = _set("weight weights edgeweight")
LABEL = _set("label labels class classes target y classlabel nodelabel classid labelid classname labelname")
LIKELY_LABEL = _set("category subject topic")
LABEL_WORDS = _set("label labels class classes target")
SPLIT = _set("split splits set subset datasplit")
PART = _set("part partition cluster community shard partid partitionid clusterid assignment")
FEATURE_KEY = _set("feature featureid featureindex featureidx featurename featid")
NODE_TYPE_WORDS = _set("type ntype kind")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "va"), "val"),
    **dict.fromkeys(("test", "testing", "te"), "test"),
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
_HEADINGS = ID.union(
    ID_WORDS, SOURCE_WORDS, TARGET_WORDS, WEIGHT, LABEL, LIKELY_LABEL, SPLIT, FEATURE_KEY, *ENTITIES
) | _set("name friend neighbor neighbour type value feat features mask part partition")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def plain(name: str) -> str:
    return "".join(words(name))


def is_heading(cell: str) -> bool:
    """Whether a cell reads like a column's name. `node_1` may be an id, so a name with a number does not."""
    parts = words(cell)
    if not parts or len(parts) > 3 or any(map(str.isdigit, parts)) or len(cell) < 2:
        return False
    return plain(cell) in _HEADINGS or parts[-1] in ID_WORDS or all(part in _HEADINGS for part in parts)


def is_id_like(name: str) -> bool:
    return is_row_counter(name) or plain(name) in ID or bool(ID_WORDS.intersection(words(name)[-1:]))


def is_row_counter(name: str) -> bool:
    """The index that pandas and R write beside a table."""
    return name.startswith(("Unnamed: ", "__index_level_"))


def mask_of(name: str) -> str | None:
    """The split whose mask a column such as `train_mask` or `is_val` is."""
    rest = [word for word in words(name) if word not in ("is", "in", "mask", "set")]
    return SPLIT_WORDS.get(rest[0]) if len(rest) == 1 and len(rest[0]) > 2 else None
