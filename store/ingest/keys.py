"""A node table's keys: columns that hold the ids of another table's rows, or of its own."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import UNUSED, Edges, positions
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

    def read(self, target_ids: cells.Column | None) -> None:
        """A cell such as NULL or NA is empty, unless it is one of `target_ids`."""
        is_empty = self._cells.is_null(nan_is_null=True)
        if cells.is_text(self._cells):
            is_empty = cells.text(self._cells).is_null()
            if target_ids and cells.is_text(target_ids) and is_empty.true_count:
                is_id = pc.is_in(cells.trimmed(self._cells), cells.whole(cells.trimmed(target_ids)))
                is_empty = pc.and_not(is_empty, is_id)
        self._given = np.flatnonzero(~np.asarray(is_empty))
        self._written = ids.from_cells(
            self._cells.take(self._given),
            lambda k: self._locate(int(np.argmax(self.codes == self._given[k]))),
        )
        self._named = ids.finish(self._written)

    @property
    def mention(self) -> Mention:
        return Mention(self.where, pc.unique(self._named), is_key=True)

    def written(self, codes: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """Which of the rows with these `codes` name a node, and its id as they write it."""
        places = positions(self._given, len(self._cells) + 1)[codes]
        return np.flatnonzero(places >= 0), self._written.take(places[places >= 0])

    def edges(self, codes: np.ndarray, target_ids: pa.Array) -> Edges:
        """From each node, whose row had these `codes`, to the node that it names."""
        places = np.full(len(self._cells), UNUSED)
        places[self._given] = ids.find(self._named, target_ids)
        sources = np.flatnonzero(np.append(places, UNUSED)[codes] != UNUSED)
        return replace(Edges.from_arrays(sources, codes[sources], None, self.where), lookups=(None, places))
