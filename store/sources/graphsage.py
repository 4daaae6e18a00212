"""GraphSAGE's files: <name>-G.json, -id_map.json, -class_map.json and -feats.npy."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store import ids
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import SPLIT_CODES
from dglsamp.store.graph import Edges, Graph, Nodes
from dglsamp.store.sources.files import load_json, load_npy
from dglsamp.store.sources.join import join
from dglsamp.store.sources.node_rows import NodeFile, merge_repeats
from dglsamp.store.sources.node_values import from_json
from dglsamp.store.sources.numbered import feature_block
from dglsamp.store.splits import GIVEN
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return any(path.glob("*-G.json"))


def _ends(links: list[dict], names: list[str], path: Path) -> np.ndarray:
    """networkx 1 wrote positions in the node list; later versions write ids."""
    ends = [link[end] for link in links for end in ("source", "target")]
    if not all(isinstance(end, int) and 0 <= end < len(names) for end in ends):
        place = {name: position for position, name in enumerate(names)}
        if unknown := [end for end in ends if str(end) not in place]:
            raise DglsampError(f"{path}: a link names {unknown[0]!r}, which is not among the nodes. Add it.")
        ends = [place[str(end)] for end in ends]
    return np.array(ends, np.int64).reshape(-1, 2)


def read(folder: Path, work: Workspace) -> Graph:
    path, *others = sorted(folder.glob("*-G.json"))
    if others:
        raise DglsampError(
            f"{folder} holds {path.name} and {others[0].name}. Give each graph its own folder."
        )
    prefix, content = str(path).removesuffix("G.json"), load_json(path)
    entries = content["nodes"]
    names = [str(entry["id"]) for entry in entries]
    ends = _ends(content["links"] if "links" in content else content["edges"], names, path)
    named = ids.finish(ids.from_cells(pa.array(names, pa.string()), lambda row: f"{path}, node {row + 1:,}"))

    # As in GraphSAGE's own loader, a node that is marked neither way is dropped.
    kept = [row for row, entry in enumerate(entries) if "val" in entry and "test" in entry]
    splits = ["test" if entries[row]["test"] else "val" if entries[row]["val"] else "train" for row in kept]
    nodes = Nodes(named.take(pa.array(kept, pa.int64())))
    nodes.splits = {GIVEN: np.array([SPLIT_CODES[split] for split in splits], np.uint8)}
    if (features := Path(f"{prefix}feats.npy")).exists():
        row_of, matrix = load_json(Path(f"{prefix}id_map.json")), load_npy(features)
        rows = np.array([row_of[names[row]] for row in kept], np.int64)
        if ((rows < 0) | (rows >= len(matrix))).any():
            raise DglsampError(f"{prefix}id_map.json names rows that {features} lacks. Use matching files.")
        nodes.features = [block.reordered(rows) for block in feature_block(matrix, features)]
    files = [
        NodeFile(merge_repeats(nodes, path, work), str(path), True, True),
        from_json(Path(f"{prefix}class_map.json"), "labels", work),
    ]
    return join(named, Edges.from_arrays(ends[:, 0], ends[:, 1], None, str(path)), files, True, "drop", work)
