"""Public typed data as plain tables and a schema, with nothing chosen but the ids, keys and times."""

import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp
import yaml

_DBLP_TYPES = "author", "paper", "term", "venue"
_DBLP_RELATIONS = {
    0: ("writes", "author", "paper"),
    1: ("uses", "paper", "term"),
    2: ("in", "paper", "venue"),
}
_F1_IDS = {
    "circuits": "circuitId",
    "constructors": "constructorId",
    "drivers": "driverId",
    "races": "raceId",
    "results": "resultId",
    "qualifying": "qualifyId",
    "driver_standings": "driverStandingsId",
    "constructor_results": "constructorResultsId",
    "constructor_standings": "constructorStandingsId",
}
_F1_CUT = "2010-01-01"  # RelBench keeps no later row, though its test examples are years later


def _schema(folder, **schema):
    (folder / "schema.yaml").write_text(yaml.safe_dump(schema, sort_keys=False))
    return folder / "schema.yaml"


def dblp(data, folder, seed):
    """As in HGB, a fifth of the training authors validate; `seed` draws them."""
    with zipfile.ZipFile(data / "hgb-dblp/DBLP.zip") as archive:
        rows, links, known, held = (
            [line.split("\t") for line in archive.read(f"DBLP/{name}").decode().splitlines()]
            for name in ("node.dat", "link.dat", "label.dat", "label.dat.test")
        )
    validates = np.random.default_rng(seed).permutation(len(known)) < len(known) // 5
    labels = {row[0]: (row[3], "val" if held_out else "train") for row, held_out in zip(known, validates)}
    labels |= {row[0]: (row[3], "test") for row in held}
    nodes, edges = {}, {}
    for number, name in enumerate(_DBLP_TYPES):
        own = [row for row in rows if row[2] == str(number)]
        table, nodes[name] = {"id": [row[0] for row in own]}, {"file": f"{name}.csv", "id": "id"}
        if name == "author":
            table["label"], table["split"] = zip(*(labels[author] for author in table["id"]))
        if len(own[0]) > 3:
            features = np.array([np.array(row[3].split(","), np.float32) for row in own])
            sp.save_npz(folder / f"{name}.npz", sp.csr_array(features))
            nodes[name]["features"] = f"{name}.npz"
        pa.csv.write_csv(
            pa.table({key: list(values) for key, values in table.items()}), folder / f"{name}.csv"
        )
    for number, (name, source, target) in _DBLP_RELATIONS.items():
        src, dst = zip(*((int(row[0]), int(row[1])) for row in links if row[2] == str(number)))
        pa.csv.write_csv(pa.table({"src": list(src), "dst": list(dst)}), folder / f"{name}.csv")
        edges[name] = {
            "file": f"{name}.csv",
            "src": "src",
            "src_type": source,
            "dst": "dst",
            "dst_type": target,
        }
    return _schema(folder, nodes=nodes, edges=edges), {}


def f1(data, folder, seed):
    """RelBench's driver-position task."""
    tables = {name: pa.csv.read_csv(data / f"ergast-f1/{name}.csv.gz") for name in _F1_IDS}
    races = tables["races"].filter(pc.field("date") <= np.datetime64(_F1_CUT).item())["raceId"]
    nodes = {}
    for name, table in tables.items():
        kept = table.filter(pc.field("raceId").isin(races)) if "raceId" in table.column_names else table
        pa.csv.write_csv(kept, folder / f"{name}.csv")
        keys = {key: other for other, key in _F1_IDS.items() if other != name and key in table.column_names}
        nodes[name] = {"file": f"{name}.csv", "id": _F1_IDS[name], "keys": keys}
    nodes["races"]["time"] = "date"
    return _schema(folder, nodes=nodes), {"examples": data / "ergast-f1/driver-position.csv.gz"}


DATABASES = {"hgb-dblp": dblp, "ergast-f1": f1}  # each gives a schema file and the options of `train`
