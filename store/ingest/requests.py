"""Tables that ask something of an open store. Their callers have none of ingest's options."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import ColumnSchema, TableSchema
from dglsamp.store.workspace import Workspace, parse_memory

AS_LISTS = (
    "Use a list column, or write each label like ['a', 'b']. Keep that mark out of a single class or number."
)
# The readers advise options of ingest. Here the remedy lies in the table.
TEXT_REMEDIES = {
    "--decimal": "Write numbers like 1500 or 1.5.",
    "--date-order": "Write it like 2024-01-31.",
    **dict.fromkeys(
        ("--separator", "--header", "--no-header", "--comments", "--no-quotes", "--quotes", "--encoding"),
        "Save it as Parquet, or as a UTF-8 CSV file with a header and no comments.",
    ),
}
CELL_REMEDIES = {
    "--label-separator": AS_LISTS,
    "--label-kind": "Give each row one class that others share, or a number.",
    "--unlabelled": "Leave a cell empty for no label, or give the classes other names.",
    **dict.fromkeys(("--split", "--edge-split"), "Write train, val or test, or remove the column."),
    **dict.fromkeys(("--weight", "--feature-columns", "--float16"), "Correct it."),
    "--like": "Fill them in.",
}
_UNLIMITED = 2**60


def located(source: Any) -> Any:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


@contextmanager
def reworded(remedies: dict[str, str]) -> Iterator[None]:
    """An error's sentence that advises one of these options gives way to its remedy."""
    try:
        yield
    except DglsampError as error:
        message = str(error).replace(", or leave the column out.", ".")
        if found := re.search(rf"\b(?<=[.?] )[A-Z][^.?]*? ({'|'.join(remedies)})\b", message):
            message = message[: found.start()] + remedies[found[1]]
        raise DglsampError(message) from None


@contextmanager
def request(sources: Iterable[Any], usual: Iterable[str] = ()) -> Iterator[InputFiles]:
    """Only files get a scratch folder. A first row with one of the `usual` names is a header."""
    with ExitStack() as stack, reworded(TEXT_REMEDIES | CELL_REMEDIES):
        if any(isinstance(source, Path) for source in sources):
            work = Workspace(Path(stack.enter_context(tempfile.TemporaryDirectory())), parse_memory(None))
            yield InputFiles(work, TableSchema(columns=dict.fromkeys(usual, ColumnSchema("ignore"))))
        else:
            yield InputFiles(Workspace(Path(), _UNLIMITED), TableSchema())
