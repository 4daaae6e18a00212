"""GraphSAGE's files: <name>-G.json, -id_map.json, -class_map.json and -feats.npy."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Edges, Graph, Nodes
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.join import NodeFile, join
from dglsamp.store.ingest.node_values import from_json
from dglsamp.store.ingest.numbered import feature_block
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema, TableSchema
from dglsamp.store.ingest.splits import GIVEN
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return any(path.glob("*-G.json"))


def _ends(content: dict, names: list[str], path: Path, schema: Schema, work: Workspace) -> np.ndarray:
    """networkx 1 wrote positions in the node list, and later versions write ids. Both list the links by source."""
    links = content["links" if "links" in content else "edges"]
    ends = [link[end] for link in links for end in ("source", "target")]
    if others := {key for link in links for key in link} - {"source", "target"}:
        work.note(f"{path.name}: left out the links' {', '.join(sorted(others))}.")
    readings, place = {}, {name: position for position, name in enumerate(names)}
    if not (unknown := [end for end in ends if str(end) not in place]):
        readings["ids"] = np.array([place[str(end)] for end in ends], np.int64).reshape(-1, 2)
    if "links" in content and all(isinstance(end, int) and 0 <= end < len(names) for end in ends):
        readings["positions"] = np.array(ends, np.int64).reshape(-1, 2)
    if not readings or schema.edge_form not in (None, *readings):
        raise DglsampError(
            f"{path}: a link names {(unknown or ends)[0]!r}, which is not among the nodes. Add it."
        )
    forms = [schema.edge_form] if schema.edge_form else list(readings)
    if forms[1:] and not np.array_equal(readings["ids"], readings["positions"]):
        forms = [form for form in forms if (np.diff(readings[form][:, 0]) >= 0).all()]
        if len(forms) != 1:
            raise DglsampError(
                f"{path}: its links could name ids, as networkx 2 and later write them, or positions in the "
                "node list, as networkx 1 did. Pass --edge-form ids or --edge-form positions."
            )
    schema.edge_form = forms[0]
    return readings[forms[0]]


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    path, *others = sorted(folder.glob("*-G.json"))
    if others:
        raise DglsampError(
            f"{folder} holds {path.name} and {others[0].name}. Give each graph its own folder."
        )
    prefix, content = str(path).removesuffix("G.json"), inputs.json(path)
    entries = content["nodes"]
    names = [str(entry["id"]) for entry in entries]
    ends = _ends(content, names, path, schema, inputs.work)
    named = ids.finish(ids.from_cells(pa.array(names, pa.string()), lambda row: f"{path}, node {row + 1:,}"))
    if len(named.unique()) < len(named):
        raise DglsampError(f"{path} lists a node twice. Keep one.")

    # As in GraphSAGE's own loader, a node that is marked neither way is dropped.
    kept = [row for row, entry in enumerate(entries) if "val" in entry and "test" in entry]
    splits = ["test" if entries[row]["test"] else "val" if entries[row]["val"] else "train" for row in kept]
    nodes = Nodes(named.take(pa.array(kept, pa.int64())))
    nodes.splits = {GIVEN: np.array([SPLIT_CODES[split] for split in splits], np.uint8)}
    if (features := Path(f"{prefix}feats.npy")).exists():
        row_of, matrix = inputs.json(Path(f"{prefix}id_map.json")), inputs.matrix(features)
        rows = np.array([row_of[names[row]] for row in kept], np.int64)
        if ((rows < 0) | (rows >= len(matrix))).any():
            raise DglsampError(f"{prefix}id_map.json names rows that {features} lacks. Use matching files.")
        nodes.features = [block.reordered(rows) for block in feature_block(matrix, features)]
    classes = Path(f"{prefix}class_map.json")
    files = [NodeFile(nodes, str(path)), from_json(inputs.json(classes), "labels", TableSchema(classes))]
    return join(
        named, Edges.from_arrays(ends[:, 0], ends[:, 1], None, str(path)), files, True, "drop", inputs.work
    )
