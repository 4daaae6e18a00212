"""GraphML, GEXF, GML, Pajek and adjacency lists. networkx reads them, and they go on as two tables."""

import io
import re
from pathlib import Path
from typing import Any

from dglsamp.store.ingest.arrays import distinct_ids
from dglsamp.store.ingest.readers.dialect import REMARK
from dglsamp.store.ingest.readers.files import open_bytes, reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema, TableSchema

_SUFFIXES = (".graphml", ".gexf", ".gml", ".net", ".paj", ".adjlist")


def suffix_of(path: Path) -> str | None:
    return next((end for end in map(str.lower, path.suffixes[-2:]) if end in _SUFFIXES), None)


def _table(keys: dict[str, Any], rows: list[dict], defaults: dict) -> dict[str, list]:
    """The `keys` as text, and a column per attribute. One that mixes text and numbers is text."""
    table: dict[str, list[Any]] = {name: list(map(str, values)) for name, values in keys.items()}
    for name in {name: None for row in (*rows, defaults) for name in row}:
        values = [row.get(name, defaults.get(name)) for row in rows]
        if any(isinstance(value, str | dict) for value in values):
            values = [None if value is None else str(value) for value in values]
        table[f"{name}_id" if name in keys else str(name)] = values
    return table


def from_networkx(graph: Any, inputs: InputFiles, schema: Schema) -> None:
    distinct_ids(list(map(str, graph)), "The graph")  # or the node table would merge them
    graph = graph.to_directed() if schema.directed else graph  # an undirected edge goes both ways
    ends = {"src": (u for u, _ in graph.edges()), "dst": (v for _, v in graph.edges())}
    rows = [row for _, _, row in graph.edges(data=True)]
    weight = {"weight": 1} if any("weight" in row for row in rows) else {}  # as everywhere in networkx
    table = _table(ends, rows, weight | graph.graph.get("edge_default", {}))
    schema.provide("edges", TableSchema(table, src="src", dst="dst"))
    table = _table({"id": graph}, list(graph.nodes.values()), graph.graph.get("node_default", {}))
    if "nodes" in schema.nodes and schema.nodes["nodes"].file is not None and len(table) > 1:
        inputs.work.note(f"--nodes takes the place of the graph's own {', '.join(list(table)[1:])}.")
    if len(table) > 1 or "features" not in schema.nodes:
        schema.provide("nodes", TableSchema(table, id="id"))


def _parse(content: bytes, suffix: str | None, options: TableSchema) -> Any:
    """Raises ValueError for what networkx would misread."""
    import networkx as nx

    if suffix in (".graphml", ".gexf"):
        if len(re.findall(rb"<graph\s", content)) > 1:
            raise ValueError("it holds several graphs, or nested ones. Save one flat graph.")
        return (nx.read_graphml if suffix == ".graphml" else nx.read_gexf)(io.BytesIO(content))
    lines = [line for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    if suffix == ".gml":  # a node's name is its label, where it has one
        labels = dict((graph := nx.parse_gml(lines, label=None)).nodes(data="label"))
        return nx.relabel_nodes(graph, labels) if len(set(labels.values()) - {None}) == len(graph) else graph
    if suffix in (".net", ".paj"):
        lines = [line for line in lines if not line.lstrip().startswith("%")]
        heads = "".join(line.lower() for line in lines if line[0] == "*" and "*network" not in line.lower())
        sections = re.fullmatch(r"\*vertices\s+(\d+)\s*\*(arcs|edges)\b[^*]*", heads)
        if not sections or len(graph := nx.parse_pajek(lines)) != int(sections[1]):
            raise ValueError("give a Pajek file of distinctly named *Vertices and then *Arcs or *Edges.")
        return graph
    lines = [line for line in lines if options.comments is False or not re.fullmatch(REMARK, line)]
    if options.header is None and re.match(r"(?i)(node_?|vertex_?)?id\b|(node|vertex)\b", "".join(lines[:1])):
        raise ValueError(f"{lines[0][:60]!r} may be a header. Pass --header or --no-header.")
    separator = options.separator or next((mark for mark in ",;|\t" if mark in "".join(lines)), " ")
    lines = lines[1:] if options.header else lines
    graph = nx.parse_adjlist(lines, "\0", None if separator == " " else separator, nx.MultiDiGraph, str.strip)
    graph.remove_nodes_from([""])
    for node in graph if options.quotes is not False else ():
        if re.search(r'["\[\]]|:$|^#$|^\d+ \d', node):
            raise ValueError(f"{node!r} is no plain id. Write only ids and one separator on each line.")
    return graph


def read(path: Path, inputs: InputFiles, schema: Schema) -> None:
    from networkx import NetworkXException

    where, suffix, options = inputs.shown(path), suffix_of(path), next(iter(schema.edges), inputs.told)
    encoding = None if suffix in (".graphml", ".gexf") else options.encoding  # XML names its own
    faults = NetworkXException, SyntaxError, ValueError, StopIteration
    with open_bytes(path, where, encoding) as file, reading(where, *faults):
        graph = _parse(file.read(), suffix, options)
    # What only repeats a node's name, or places it in a picture, is no column.
    unwanted = ["id", "x", "y", "shape"] if suffix in (".net", ".paj") else ["viz"]
    unwanted += ["label"] if all(label == node for node, label in graph.nodes(data="label")) else []
    for attributes in graph.nodes.values():
        for name in attributes.keys() & unwanted:
            del attributes[name]
    from_networkx(graph, inputs, schema)
