"""GraphML, GEXF, GML, Pajek and adjacency lists. networkx reads them, and they go on as two tables."""

import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.dialect import REMARK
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
    graph = graph.to_directed() if schema.directed else graph  # an undirected edge goes both ways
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


def _pajek(text: str, where: Any) -> Any:
    """networkx reads named vertices and one section of edges, and would take anything else for an edge."""
    import networkx as nx

    lines = [line for line in text.splitlines() if line.strip()[:1] not in ("%", "")]
    heads = [
        line.lower().split() for line in lines if line.startswith("*") and "*network" not in line.lower()
    ]
    if [head[0] for head in heads] in (["*vertices", "*arcs"], ["*vertices", "*edges"]) and len(
        heads[0]
    ) == 2:
        graph = nx.parse_pajek(lines)
        if len(graph) == int(heads[0][1]):
            return graph
    raise DglsampError(f"{where}: give a Pajek file of distinctly named *Vertices and then *Arcs or *Edges.")


def _adjacency_lists(text: str, options: TableSchema, where: Any) -> Any:
    import networkx as nx

    lines = [line for line in text.splitlines() if line.strip()]
    lines = lines if options.comments is False else [line for line in lines if not re.fullmatch(REMARK, line)]
    separator = options.separator or next(
        (mark for mark in ",;|\t" if any(mark in line for line in lines)), " "
    )
    has_header = bool(lines) and names.plain(lines[0].split(separator)[0]) in names.ID
    lines = lines[has_header if options.header is None else options.header :]
    graph = nx.parse_adjlist(lines, "\0", None if separator == " " else separator, nx.MultiDiGraph, str.strip)
    graph.remove_nodes_from([""])
    for node in graph if options.quotes is not False else ():
        if re.search(r'["\[\]]|:$|^#$|^\d+ \d', node):
            raise DglsampError(
                f"{where}: {node!r} is no plain id. Write only ids and one separator on each line."
            )
    return graph


def read(path: Path, inputs: Inputs, schema: Schema) -> None:
    import networkx as nx

    where, suffix = inputs.shown(path), (_suffix(path) or "").lower()
    options = schema.edges[0] if schema.edges else inputs.told
    is_xml = suffix in (".graphml", ".gexf")
    with open_bytes(path, where, None if is_xml else options.encoding) as file:
        content = file.read()
    if is_xml and len(re.findall(rb"<graph\s", content)) > 1:
        raise DglsampError(f"{where} holds several graphs, or nested ones. Save one flat graph.")
    with reading(where, nx.NetworkXException, SyntaxError, ValueError, StopIteration):
        if is_xml:
            graph = (nx.read_graphml if suffix == ".graphml" else nx.read_gexf)(io.BytesIO(content))
        elif suffix == ".gml":  # a node's name is its label, where it has one
            graph = nx.parse_gml(content.decode("utf-8-sig"), label=None)
            if len({label for _, label in graph.nodes(data="label")} - {None}) == len(graph):
                graph = nx.relabel_nodes(graph, dict(graph.nodes(data="label")))
        elif suffix in (".net", ".paj"):
            graph = _pajek(content.decode("utf-8-sig"), where)
        else:
            graph = _adjacency_lists(content.decode("utf-8-sig"), options, where)
    # What only repeats a node's name, or places it in a picture, is no column.
    unwanted = ["id", "x", "y", "shape"] if suffix in (".net", ".paj") else ["viz"]
    unwanted += ["label"] if all(label == node for node, label in graph.nodes(data="label")) else []
    for attributes in graph.nodes.values():
        for name in attributes.keys() & unwanted:
            del attributes[name]
    from_networkx(graph, schema, inputs)
