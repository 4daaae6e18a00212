"""From the ids that new edges and keys name to rows. A type's new nodes come after its old ones."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.types import NodeType


class Roster:
    """`policy` is one of --missing-nodes, or None for a caller who has no such option."""

    def __init__(self, one: NodeType, new: pa.Array, policy: str | None) -> None:
        self.type, self.new, self.policy = one, new, policy
        self.dropped: list[pa.Array] = []

    def _find(self, wanted: pa.Array) -> np.ndarray:
        rows = self.type.find(wanted)
        if len(self.new) and (is_new := rows < 0).any():
            places = ids.find(wanted, self.new)
            rows[is_new] = np.where(places < 0, -1, places + self.type.num_nodes)[is_new]
        return rows

    def rows(self, written: pa.Array, where: str) -> np.ndarray:
        """int64, with -1 for a node that is dropped."""
        rows = ids.find_written(written, self._find)
        if not (is_unknown := rows < 0).any():
            return rows
        unknown = pc.unique(written.filter(is_unknown))
        if self.policy == "drop":
            self.dropped.append(unknown)
            return rows
        if self.policy != "add":
            raise DglsampError(
                f"{where} names the {self.type.name} {listed(unknown[:5].to_pylist())}"
                + (f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else "")
                + ", which is neither in the store nor among the new nodes. "
                + (
                    "Add its row, or pass --missing-nodes drop to leave it out, or --missing-nodes add to give it "
                    "zero features and no label."
                    if self.policy
                    else "Correct the id, or give its row too."
                )
            )
        if not cells.is_text(self.type.ids):
            unknown = pc.unique(ids.finish(cells.exact_integers(unknown) or unknown))
        self.new = pa.concat_arrays(ids.alike(self.type.ids[:1], self.new, unknown)[1:])
        rows[is_unknown] = ids.find_written(written.filter(is_unknown), self._find)
        return rows
