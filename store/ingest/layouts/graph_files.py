"""GraphML, GEXF, GML, Pajek and adjacency lists. networkx reads them, and they go on as two tables."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.files import open_bytes, reading
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema, TableSchema

_SUFFIXES = (".graphml", ".gexf", ".gml", ".net", ".paj", ".adjlist")


def _suffix(path: Path) -> str | None:
    return next((suffix for suffix in path.suffixes[-2:] if suffix.lower() in _SUFFIXES), None)


def matches(path: Path) -> bool:
    return path.is_file() and _suffix(path) is not None


def _table(
    keys: dict[str, list[Any]], rows: list[dict[str, Any]], defaults: dict[str, Any]
) -> dict[str, pa.Array]:
    """The `keys` as text, and a column per attribute."""
    table = {name: pa.array(map(str, values), pa.string()) for name, values in keys.items()}
    for name in {name: None for row in (*rows, defaults) for name in row}:
        values = [row.get(name, defaults.get(name)) for row in rows]
        try:
            column = pa.array(values)
        except (pa.ArrowException, OverflowError):  # of mixed types
            column = pa.array([None if value is None else str(value) for value in values])
        table[f"{name}_id" if name in keys else str(name)] = column
    return table


def from_networkx(graph: Any, schema: Schema, inputs: Inputs) -> None:
    if len(set(map(str, graph))) < len(graph):
        raise DglsampError("Two nodes of the graph are written alike, as 1 and '1' are. Rename one.")
    edges, defaults = list(graph.edges(data=True)), graph.graph
    ends = {"src": [edge[0] for edge in edges], "dst": [edge[1] for edge in edges]}
    table = _table(ends, [edge[2] for edge in edges], defaults.get("edge_default", {}))
    if "weight" in table and table["weight"].null_count and pa.types.is_primitive(table["weight"].type):
        table["weight"] = table["weight"].fill_null(1)  # as everywhere in networkx
    schema.provide("edges", TableSchema(table, src="src", dst="dst"))
    table = _table({"id": list(graph)}, list(graph.nodes.values()), defaults.get("node_default", {}))
    if "nodes" in schema.nodes and schema.nodes["nodes"].file is not None and len(table) > 1:
        inputs.work.note(
            f"--nodes takes the place of the graph's own node attributes, {', '.join(list(table)[1:])}."
        )
    if len(table) > 1 or "features" not in schema.nodes:
        schema.provide("nodes", TableSchema(table, id="id"))


def read(path: Path, inputs: Inputs, schema: Schema) -> None:
    import networkx as nx

    where, suffix = inputs.shown(path), (_suffix(path) or "").lower()
    with (
        open_bytes(path, where) as file,
        reading(where, nx.NetworkXException, SyntaxError, ValueError, StopIteration),
    ):
        if suffix in (".graphml", ".gexf"):
            graph = nx.read_graphml(file) if suffix == ".graphml" else nx.read_gexf(file)
        elif suffix == ".gml":  # a node's name is its label, where it has one
            graph = nx.read_gml(file, label=None)
            if len({label for _, label in graph.nodes(data="label")} - {None}) == len(graph):
                graph = nx.relabel_nodes(graph, dict(graph.nodes(data="label")))
        elif suffix in (".net", ".paj"):
            graph = nx.read_pajek(file)
        else:
            lines = [
                line
                for line in file.read().decode("utf-8-sig").splitlines()
                if line.strip()[:1] not in ("#", "")
            ]
            separator = next((mark for mark in ",;\t" if any(mark in line for line in lines)), None)
            graph = nx.parse_adjlist(lines, "\0", separator, nx.MultiDiGraph, nodetype=str.strip)
            graph.remove_nodes_from([""])
            for node in (
                node for node in graph if node.endswith(":") or (separator and len(node.split()) > 1)
            ):
                raise DglsampError(
                    f"{where}: {node!r} is no plain id. Write a node and its neighbours with one separator."
                )
    drawn = ("id", "x", "y", "shape") if suffix in (".net", ".paj") else ("viz",)
    for (
        node,
        attributes,
    ) in graph.nodes.items():  # what only repeats the node's name, or places it in a picture
        for name in [
            name for name, value in attributes.items() if name in drawn or (name, value) == ("label", node)
        ]:
            del attributes[name]
    from_networkx(graph, schema, inputs)
