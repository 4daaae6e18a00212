"""The columns in which an export holds features and times, already encoded."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.format.features import FeatureBlock, category_codes
from dglsamp.store.format.manifest import is_exported_sparse
from dglsamp.store.ingest.node_tables import vectors
from dglsamp.store.ingest.readers.cells import whole
from dglsamp.store.ingest.readers.table import InputTable

_SPARSE_ENTRY = pa.struct({"index": pa.int32(), "value": pa.float32()})


def exported_features(table: InputTable, about: dict[str, Any]) -> list[FeatureBlock]:
    from scipy.sparse import csr_array

    dense, blocks = vectors(table, "features") if "features" in table.names else np.empty((0, 0)), []
    if (version := about["version"]) == 1:
        block = FeatureBlock(dense, table.where, about["feature_names"], is_settled=True)
        return [block] if dense.size else []
    if width := sum(block["width"] for block in about["features"] if is_exported_sparse(block, version)):
        lists = whole(table["sparse_features"].column)
        entries = lists.flatten() if len(lists.flatten()) else pa.array([], _SPARSE_ENTRY)
        indices, values = (np.asarray(pc.struct_field(entries, name)) for name in ("index", "value"))
        offsets = np.asarray(lists.offsets)
        sparse = csr_array((values, indices, offsets - offsets[0]), (len(lists), width))
        sparse.check_format()
    for block in about["features"]:
        if is_exported_sparse(block, version):
            values, sparse = sparse[:, : block["width"]], sparse[:, block["width"] :]
        else:
            values, dense = dense[:, : block["width"]], dense[:, block["width"] :]
        values = category_codes(values) if block["kind"] == "category" else values
        blocks.append(FeatureBlock.described(values, block, table.where))
    return blocks


def exported_times(table: InputTable, name: str, none: int) -> np.ndarray:
    return np.array(table[name].column.cast(pa.int64()).fill_null(none))
