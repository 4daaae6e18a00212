"""The descriptions of earlier run formats, with the values that each implied."""

from typing import Any

from dglsamp.store.format.manifest import format_1_encoding


def upgraded(described: dict[str, Any]) -> dict[str, Any]:
    for upgrade in (_from_format_1, _from_format_2, _from_format_3, _from_format_4)[
        described["version"] - 1 :
    ]:
        described = upgrade(described)
    return described


def _from_format_1(described: dict[str, Any]) -> dict[str, Any]:
    settings, store = described["settings"], dict(described["store"])
    if "unsupervised" in settings:
        settings = settings | {"walk_loss": "sigmoid" if settings["unsupervised"] else None}
    store |= {"schema": None, "encoding": format_1_encoding(store)}
    del store["feature_names"]
    return described | {
        "version": 2,
        "settings": settings,
        "store": store,
        "reading": {
            "unit_loops": True,
            "known_nodes": False,
            "top_embeds": not settings.get("unsupervised") or settings["l2_norm"],
        },
    }


def _from_format_2(described: dict[str, Any]) -> dict[str, Any]:
    """Every model was plain, and of two classes the likelier one was predicted."""
    settings, store = described["settings"], described["store"]
    width, metric = len(store["classes"]), "micro_f1" if store["multilabel"] else "accuracy"
    is_binary = width == 2 and not store["multilabel"]
    settings = settings | {"plain": True, "label_hops": 0, "metric": metric if width else None}
    settings |= dict.fromkeys(("average", "encoder", "degree_inputs", "walk_inputs"), False)
    settings |= {"threshold": 0.5} if is_binary else {}
    target = {"metric": metric, "width": width, "threshold": settings.get("threshold")}
    target |= (
        {"kind": "classes"}
        if store["multilabel"]
        else {"kind": "class", "positive": 1 if is_binary else None}
    )
    return described | {"version": 3, "settings": settings, "target": target if width else None}


def _from_format_3(described: dict[str, Any]) -> dict[str, Any]:
    """Every graph had one type, and the labels were the store's."""
    return described | {"version": 4, "examples": None}


def _from_format_4(described: dict[str, Any]) -> dict[str, Any]:
    """No run predicted links."""
    return described | {"version": 5}
