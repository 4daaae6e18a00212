"""Which marked lines are comments, although they have a row's number of cells."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.blocks import Block
from dglsamp.store.ingest.readers.cells import NUMBER, all_match, is_text, matches
from dglsamp.store.ingest.readers.dialect import REMARK

_MARKED = r"(?-i:#($|[^A-Z]|[A-Z][a-z])|%|//|```).*"  # not a spreadsheet's #N/A or #REF!
_STRUCK = rf"(#|%|//)({NUMBER})"  # the first cell of a row that was commented out


def comment_pattern(blocks: list[Block], first_row: list[str], told: bool | None, where: str) -> str | None:
    """The pattern of a comment's first cell. `# a, b` is one, and so is `#7,8` among numbers, but not `#cats,#pets`."""
    texts = [block for block in blocks if is_text(block[0])]
    firsts = pa.chunked_array([block[0] for block in texts], pa.string())
    if told is False or not pc.any(marked := matches(firsts, _MARKED)).as_py():
        return None
    if told:
        return _MARKED
    lasts = pa.chunked_array([block[-1].cast(pa.string()) for block in texts], pa.string())
    other_firsts, other_lasts = (column.filter(pc.invert(marked)) for column in (firsts, lasts))
    remarks = matches(firsts, REMARK)
    tagged = pc.and_(marked, pc.invert(remarks))
    number = "|".join([NUMBER, *map(re.escape, first_row)])  # the header may recur
    like_rows = firsts.filter(pc.and_(tagged, matches(lasts, f"{number}|{_MARKED}")))
    are_numbers = all_match(other_firsts, number) and all_match(other_lasts, number)
    if are_numbers and all_match(like_rows, _STRUCK) and not re.fullmatch(_MARKED, first_row[-1]):
        # Many such rows could be ids like #7.
        pattern, is_unclear = _MARKED, pc.sum(tagged).as_py() > max(1, len(other_firsts) // 10)
    else:  # among phrases, `# 1 fan` may be a cell
        recurs = pc.is_in(lasts.filter(remarks), other_lasts.filter(pc.not_equal(other_lasts, "")))
        is_phrased = len(recurs) and not all_match(other_firsts, r"\S*")
        pattern, is_unclear = REMARK, is_phrased or pc.any(recurs).as_py()
    if is_unclear:
        example = firsts.filter(matches(firsts, pattern))[0].as_py()
        raise DglsampError(
            f"{where}: the line that starts with {example[:60]!r} could be a comment or a row. Pass --comments "
            "or --no-comments."
        )
    return pattern
