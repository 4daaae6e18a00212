"""Stores for link tasks: the public graphs with their usual splits, and generated purchases."""

import numpy as np
import pyarrow as pa
import yaml

import dglsamp
from benchmarks.public import STORES, data_folder

_USER_ITEM = {"src_type": "user", "dst_type": "item"}
_TASTES = 200


def _public_schema(name, data, seed):
    if name == "seal-pb":
        number = seed % 3 + 1
        test = {"file": f"{data}/{name}/test-{number}.csv", "split": "test", "is_link": "label"}
        return {"edges": {"links": [{"file": f"{data}/{name}/train-{number}.csv", "split": "train"}, test]}}
    if name == "lastfm":
        files = [{"file": f"{data}/{name}/{split}_set.txt.gz", "split": split} for split in ("train", "test")]
        return {"nodes": {"user": {}, "item": {}}, "edges": {"listens": [files[0] | _USER_ITEM, files[1]]}}
    if name == "collegemsg":
        return {
            "directed": True,
            "edges": {"sends": {"file": f"{data}/{name}/CollegeMsg.txt.gz", "time": "time"}},
        }
    ratings = {
        "file": f"{data}/{name}/ratings.csv.gz",
        "src": "userId",
        "dst": "movieId",
        "time": "timestamp",
    }
    return {"nodes": {"user": {}, "item": {}}, "edges": {"rates": ratings | _USER_ITEM}}


def public_store(name, seed=0):
    path = STORES / f"links-{name}-{seed}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        source = data_folder().absolute() / f"planetoid-{name}"
        if not source.exists():
            source = path.with_suffix(".yaml")
            source.write_text(yaml.safe_dump(_public_schema(name, data_folder().absolute(), seed)))
        dglsamp.ingest(source, path)
    return path


def purchases(users, items, links):
    """Activity and popularity are heavy-tailed, and four in five purchases follow one of a user's two tastes."""
    path = STORES / f"purchases-{users}-{items}-{links}"
    if not path.exists():
        rng = np.random.default_rng(0)
        activity, popularity = (
            rng.lognormal(size=users),
            1 / (20 + np.arange(items // _TASTES * _TASTES)) ** 0.9,
        )
        src = np.r_[:users, rng.choice(users, links - users, p=activity / activity.sum())]
        dst = rng.choice(len(popularity), links, p=popularity / popularity.sum())
        tastes = rng.integers(_TASTES, size=(users, 2))[src, rng.integers(2, size=links)]
        dst = np.where(rng.random(links) < 0.8, dst // _TASTES * _TASTES + tastes, dst)
        dst[rng.permutation(links)[:items]] = np.arange(items)
        path.parent.mkdir(parents=True, exist_ok=True)
        dglsamp.ingest(
            output=path, edges=pa.table({"src": src, "dst": rng.permutation(items)[dst]}), **_USER_ITEM
        )
    return path
