"""A model's layers on a patch. Below each layer, the border has the rows that were kept from the whole graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dglsamp import ops
from dglsamp.features.grown_table import GrownTable
from dglsamp.features.raw import CHUNK
from dglsamp.features.typed_table import TypedTable
from dglsamp.graph.block import Block
from dglsamp.graph.grown_draw import GrownDraw
from dglsamp.graph.growth import Growth
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.patch import Patch
from dglsamp.graph.topology import distinct
from dglsamp.inference.kept import Keeper, layer_name
from dglsamp.inference.layerwise import exact_blocks
from dglsamp.inference.typed import joined_types
from dglsamp.nn.layers import Projected
from dglsamp.nn.model import GNN, Model
from dglsamp.nn.typed import TypedGNN
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import CPU
from dglsamp.store.arrays import spans

type Kept = Mapping[str, np.ndarray]

_MESSAGES = "messages"


def _with_border(own: torch.Tensor, kept: np.ndarray, border: np.ndarray) -> torch.Tensor:
    rows = torch.empty(len(own) + len(border), kept.shape[1])
    rows[: len(own)] = own
    kept.take(border, 0, rows.numpy()[len(own) :], "clip")
    return rows


def keep_messages(model: Model, features: Table, keep: Keeper) -> None:
    """What a first layer makes of each source alone is narrower than wide features, and saves their product."""
    if isinstance(model, GNN) and not (model.blockless or isinstance(model, TypedGNN)):
        count, layer = features.shape[0], model.layers[0]
        chunks = (np.arange(span.start, span.stop) for span in spans(count, 1 + CHUNK // features.shape[1]))
        with torch.no_grad():
            for _ in keep.passing(
                _MESSAGES, count, ((None, layer.message(features.rows(rows))) for rows in chunks)
            ):
                pass


def _first_layer(model: GNN, patch: Patch, block: Block, features: GrownTable, kept: Kept) -> torch.Tensor:
    if not model.precompute:
        own = features.rows(patch.nodes)
        if model.blockless:
            return model.layer(0, None, own)
        messages = _with_border(model.layers[0].message(own), kept[_MESSAGES], patch.border)
        return model.layer(0, block, own, Projected(messages))
    if isinstance(features.old, np.ndarray):  # the border's features are summed where they lie
        rows = features.selected(patch.nodes).data.astype(np.float32, copy=False)
        total = patch.product(patch.block(model.norm), rows, features.old)
        x = Table(np.hstack([rows, total]) if model.root else total)
    else:
        rows = features.selected(patch.sources).data
        x = Table(ops.sparse_aggregate(block, rows, rows[: len(block)] if model.root else None))
    return model.layer(0, None, x.rows(np.arange(len(block))))


def plain_layers(model: GNN, layers: int, patch: Patch, features: GrownTable, kept: Kept) -> torch.Tensor:
    """The rows of the patch's nodes after so many layers."""
    if model.reads_features:
        model.bind(features.selected(patch.sources))
    h = _first_layer(model, patch, block := patch.block(model.norm).to(CPU), features, kept)
    for index in range(1, layers):
        h = model.layer(index, block, _with_border(h, kept[layer_name(index - 1)], patch.border))
    return h


def typed_layers(model: TypedGNN, layers: int, patch: Patch, table: TypedTable, kept: Kept) -> torch.Tensor:
    """As `plain_layers`. `table` has the new rows."""
    model.bind(table)
    block = model.placed([GrownDraw(patch.growth).exact(patch.by_type, model.norm)], CPU)[0]
    counts, rows = patch.by_type.counts, table.rows(patch.by_type if model.blockless else block.src)
    h = joined_types(model, model.layer(0, None if model.blockless else block, rows), counts)
    for index in range(1, layers):
        below = kept[layer_name(index - 1)]
        sources = [
            _with_border(own, below, nodes[len(own) :])
            for own, nodes in zip(h.split(counts), block.src.nodes)
        ]
        h = joined_types(model, model.layer(index, block, sources), counts)
    return h


def within_reach(growth: Growth, nodes: np.ndarray, depth: int) -> np.ndarray:
    """The nodes whose rows a model of this depth reads whole, to answer for `nodes`."""
    for _ in range(depth - 1):
        nodes = distinct(np.append(nodes, growth.sources[growth.rows(0, nodes)[1]]))
    return nodes


def whole_model(model: Model, patch: Patch, features: GrownTable, rows: np.ndarray) -> Any:
    """For a model that cannot be taken apart, on a patch of all that is `within_reach` of its distinct `rows`."""
    blocks = exact_blocks(HostDraw(patch), rows, model)
    return model(blocks, features.rows(patch.sources[blocks[0].inputs]))
