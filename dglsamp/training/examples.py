"""Examples that a program holds in memory."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.runtime.cache import cached_path
from dglsamp.runtime.keys import derive_key
from dglsamp.store.errors import DglsampError


def with_examples_file(options: dict[str, Any]) -> dict[str, Any]:
    """`examples` as an absolute path, which a run can record and another process can open."""
    if (given := options.get("examples")) is None:
        return options
    if isinstance(given, str | os.PathLike):
        return options | {"examples": os.path.abspath(os.path.expanduser(given))}
    import pyarrow.parquet as pq

    buffer = pa.BufferOutputStream()
    try:
        pq.write_table(pa.table(given), buffer)
    except (TypeError, ValueError) as error:
        raise DglsampError(f"examples must be a file's path or a table: {error}") from error
    content = buffer.getvalue()
    key = "examples", derive_key(np.frombuffer(content, np.uint8))
    return options | {"examples": str(cached_path(key, ".parquet", lambda path: path.write_bytes(content)))}
