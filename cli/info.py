"""`dglsamp info`."""

from typing import Any

import click

from dglsamp.cli.output import json_option, show, show_table


def _span(times: list[Any] | None) -> str:
    return " to ".join(map(str, times or ()))


def _shares(split: dict[str, int]) -> str:
    return "/".join(f"{count:,}" for count in split.values())


def _type_row(name: str, one: dict[str, Any]) -> list[str]:
    label = f"{one['classes']:,} classes" if one["classes"] else one["label_kind"]
    counts = (f"{one['nodes']:,}", f"{one['features']:,}", str(len(one["dates"])))
    return [name, *counts, _span(one["times"]), f"{label}, split {_shares(one['split'])}" if label else ""]


def _relation_row(name: str, one: dict[str, Any], is_symmetric: bool) -> list[str]:
    has = [what for what, key in (("weights", "weighted"), ("times", "timed")) if one[key]]
    has += [f"{one['features']:,} features"] if one["features"] else []
    has += [f"split {_shares(one['split'])}"] if "split" in one else []
    ends = f"{one['source']} {'<->' if is_symmetric else '->'} {one['target']}"
    return [name, ends, f"{one['edges']:,}", ", ".join(has)]


def show_store(info: dict[str, Any], as_json: bool) -> None:
    """A store's description, with tables of its node types and relations. A reverse gets no row of its own."""
    if as_json or "relations" not in info:
        show(info, as_json)
        return
    whole = {key: value for key, value in info.items() if key not in ("node_types", "relations")}
    show(whole | {"times": _span(info["times"]) or None}, as_json)
    click.echo()
    header = ["node type", "nodes", "features", "dates", "times", "label"]
    show_table(header, [_type_row(*item) for item in info["node_types"].items()])
    click.echo()
    rows = [
        _relation_row(name, one, one["reverse"] == name)
        for name, one in info["relations"].items()
        if name != f"rev_{one['reverse']}"
    ]
    show_table(["relation", "joins", "edges", "with"], rows)


@click.command()
@click.argument("store", type=click.Path())
@json_option
def command(store: str, as_json: bool) -> None:
    """Describe a store."""
    from dglsamp.store.reader import Store

    show_store(Store(store).info(), as_json)
