"""A node table's keys: columns that hold the ids of another table's rows, or of its own."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import UNUSED, Edges
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.join import Mention
from dglsamp.store.ingest.readers import cells


class KeyColumn:
    """A row's code is the position of its cell among the column's distinct cells, or -1."""

    def __init__(self, column: cells.Cells, where: str) -> None:
        if column.kind == "other" or cells.is_list(column.column):
            raise DglsampError(f"{where} holds {column.column.type}. A key holds one id per row.")
        self.where, self._locate, self._cells = where, column.locate, column.distinct
        self.codes = np.full(len(column.column), -1, np.int32)
        if len(self._cells):
            self.codes = np.asarray(pc.index_in(column.column, self._cells).fill_null(-1))
        self.read(None)

    def read(self, target_ids: cells.Cells | None) -> None:
        """A cell such as NULL or NA is empty, unless it is one of `target_ids`."""
        is_empty = self._cells.is_null(nan_is_null=True)
        if cells.is_text(self._cells):
            is_empty = cells.text(self._cells).is_null()
            if target_ids and cells.is_text(target_ids.column) and is_empty.true_count:
                is_id = pc.is_in(cells.trimmed(self._cells), cells.trimmed(target_ids.distinct))
                is_empty = pc.and_not(is_empty, is_id)
        self._given = np.flatnonzero(~np.asarray(is_empty))
        named = ids.from_cells(
            self._cells.take(self._given),
            lambda k: self._locate(int(np.argmax(self.codes == self._given[k]))),
        )
        self._named = ids.finish(named)

    @property
    def mention(self) -> Mention:
        return Mention(self.where, pc.unique(self._named), is_key=True)

    def edges(self, codes: np.ndarray, target_ids: pa.Array) -> Edges:
        """From each node, whose row had these `codes`, to the node that it names."""
        places = np.full(len(self._cells), UNUSED)
        places[self._given] = ids.find(self._named, target_ids)
        sources = np.flatnonzero(np.append(places, UNUSED)[codes] != UNUSED)
        return replace(Edges.from_arrays(sources, codes[sources], None, self.where), lookups=(None, places))
