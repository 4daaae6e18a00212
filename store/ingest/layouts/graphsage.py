"""GraphSAGE's files: <name>-G.json, -id_map.json, -class_map.json and -feats.npy."""

from pathlib import Path

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Nodes, SourceGraph
from dglsamp.store.ingest import arrays, splits
from dglsamp.store.ingest.join import EdgeList, NodeFile, join
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema, TableSchema


def _ends(links: list[dict], names: list[str], path: Path, schema: Schema) -> np.ndarray:
    """networkx 1 wrote positions in the node list, and later versions write ids. Both list the links by source."""
    ends = [str(link[end]) for link in links for end in ("source", "target")]
    readings = {}
    for form, keys in (("ids", names), ("positions", map(str, range(len(names))))):
        place = {key: position for position, key in enumerate(keys)}
        if schema.edge_form in (None, form) and place.keys() >= set(ends):
            readings[form] = np.array([place[end] for end in ends], np.int64).reshape(-1, 2).T
    if not readings:
        raise DglsampError(f"{path}: a link names an unlisted node. Add it, or check --edge-form.")
    forms = list(readings)
    if forms[1:] and not np.array_equal(readings["ids"], readings["positions"]):
        forms = [form for form in forms if (np.diff(readings[form][0]) >= 0).all()]
        if len(forms) != 1:
            raise DglsampError(
                f"{path}: its links could name ids, as networkx 2 and later write them, or positions in the "
                "node list, as networkx 1 did. Pass --edge-form ids or --edge-form positions."
            )
    schema.edge_form = forms[0]
    return readings[forms[0]]


def read(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    path, *others = sorted(folder.glob("*-G.json"))
    if others:
        raise DglsampError(f"{folder} holds {path.name} and {others[0].name}. Give each its own folder.")
    prefix, content = str(path).removesuffix("G.json"), inputs.json(path)
    entries, links = content["nodes"], content["links" if "links" in content else "edges"]
    named = arrays.distinct_ids(names := [str(entry["id"]) for entry in entries], path)
    schema.edge_form = schema.edge_form or (None if "links" in content else "ids")
    edges = EdgeList(named, arrays.checked_edges(_ends(links, names, path, schema), None, len(names), path))
    if unused := {key for link in links for key in link} - {"source", "target"}:
        inputs.work.note(f"{path.name}: left out the links' {', '.join(sorted(unused))}.")
    # As in GraphSAGE's own loader, a node that is marked neither way is dropped.
    kept = [row for row, entry in enumerate(entries) if "val" in entry and "test" in entry]
    sets = ["test" if entries[row]["test"] else "val" if entries[row]["val"] else "train" for row in kept]
    nodes = Nodes(named.take(np.array(kept, np.int64)))
    nodes.splits = {splits.GIVEN: np.array([splits.SPLIT_CODES[name] for name in sets], np.uint8)}
    if (features := Path(f"{prefix}feats.npy")).exists():
        row_of, matrix = inputs.json(Path(f"{prefix}id_map.json")), inputs.matrix(features)
        rows = np.array([row_of[names[row]] for row in kept], np.int64)
        if ((rows < 0) | (rows >= len(matrix))).any():
            raise DglsampError(f"{prefix}id_map.json names rows that {features} lacks. Use matching files.")
        nodes.features = [block.reordered(rows) for block in arrays.feature_blocks(matrix, features)]
    classes = TableSchema(Path(f"{prefix}class_map.json"))
    labels = arrays.from_json(inputs.json(classes.file), "labels", classes)
    return join(edges, {"source": NodeFile(nodes, str(path)), "labels": labels}, "drop", inputs.work)
