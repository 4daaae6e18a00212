"""The Parquet data set that `dglsamp export` writes."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store import export
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Features, Graph, Labels, Nodes
from dglsamp.store.node_table import own_columns, split_columns
from dglsamp.store.sources import cells
from dglsamp.store.sources.columns import read_splits
from dglsamp.store.sources.edge_table import read_table
from dglsamp.store.sources.files import load_json
from dglsamp.store.sources.join import join
from dglsamp.store.sources.node_rows import NodeFile, merge_repeats, stream
from dglsamp.store.sources.options import TableOptions
from dglsamp.store.sources.roles import Roles
from dglsamp.store.sources.typed_tables import open_table
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return (path / export.DESCRIPTION).exists()


def _labels(column: pa.Array, classes: list, folder: Path) -> Labels:
    """By the listed classes, which may be more than occur."""
    names = column.flatten() if cells.is_list(column) else column
    found = pc.index_in(names, pa.array(classes, names.type))
    if found.null_count > names.null_count:
        raise DglsampError(f"{folder} has a label that {export.DESCRIPTION} does not list. Add it there.")
    values = np.asarray(found.fill_null(-1), np.int32)
    if cells.is_list(column):
        places, values = values, np.zeros((len(column), len(classes)), np.uint8)
        values[np.asarray(pc.list_parent_indices(column)), places] = 1
    return Labels(values, np.asarray(column.is_valid()), classes)


def read(folder: Path, work: Workspace) -> Graph:
    about = load_json(folder / export.DESCRIPTION)
    if about["version"] > export.VERSION:
        raise DglsampError(f"{folder} was exported by a newer dglsamp. Upgrade dglsamp.")
    table, edge_table = (open_table(folder / name, name, work) for name in ("nodes", "edges"))
    kept = [name for name in table.names if name != "features"]
    data, blocks, count = stream(table, kept, [], ["features"] if about["feature_type"] else [], work)
    named, edges = read_table(edge_table, TableOptions(src="src", dst="dst"), work, as_written=True)
    if count != about["nodes"] or sum(len(chunk[0]) for chunk in edges.read()) != about["edges"]:
        raise DglsampError(
            f"{folder} has other rows than {export.DESCRIPTION} counts. Copy all of its files."
        )

    nodes = Nodes(cells.whole(data["id"]), assignment=np.asarray(data["part"]))
    for block in blocks:
        nodes.features = [
            Features(block.matrix, block.where, about["feature_names"], dtype=about["feature_type"])
        ]
    if about["classes"]:
        nodes.labels = _labels(cells.whole(data["label"]), about["classes"], folder)
    for scheme, name in zip(about["schemes"], split_columns(about["schemes"])):
        codes = read_splits(table, data, Roles(split=name)).values()
        nodes.splits[scheme] = next(iter(codes), np.zeros(count, np.uint8))
    nodes.columns = {name: data[name] for name in kept if name not in own_columns(about["schemes"])}
    file = NodeFile(merge_repeats(nodes, table.where, work), table.where, True, True)
    graph = join(named, edges, [file], True, "error", work)
    graph.directed = about["directed"]
    return graph
