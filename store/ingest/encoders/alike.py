"""A graph's features in another's encoding: for `ingest --like`, and for `predict` on a store made without it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import Description, FeatureBlock, aligned
from dglsamp.store.ingest.encoders import gaps, times, words
from dglsamp.store.ingest.encoders.columns import read_times
from dglsamp.store.ingest.encoders.embeddings import TextModel
from dglsamp.store.ingest.readers.cells import Column
from dglsamp.store.ingest.schema import ColumnSchema, NodeSchema
from dglsamp.store.workspace import Workspace


@dataclass
class Recoder:
    """What one graph has. Its times and texts are encoded afresh, from the columns that it keeps."""

    blocks: Sequence[FeatureBlock]
    ids: pa.Array
    where: str
    columns: Callable[[], dict[str, pa.ChunkedArray]]
    schema: NodeSchema
    date_order: str | None
    earlier: NodeSchema = field(default_factory=NodeSchema)  # settles the order of dates that prove none
    text_model: str | None = None  # where the model lies now
    fill_missing: float | None = None
    work: Workspace | None = None
    load: Callable[[str], TextModel] = field(default_factory=lambda: cache(TextModel))

    def _column(self, name: str) -> Column:
        if name in self.columns():
            return self.columns()[name]
        for block in (block for block in self.blocks if block.column == name):
            codes = block.take(np.arange(len(self.ids)))
            return pa.array(block.categories).take(pa.array(codes, mask=codes < 0))
        raise DglsampError(
            f"{self.where} lacks the column {name!r}, or read it in another way. Ingest it with --like."
        )

    def _encoded(self, encoder: Description) -> FeatureBlock:
        for block in (block for block in self.blocks if block.encoder == encoder):
            return block
        column = self._column(name := encoder["column"])
        if encoder["kind"] == "time":
            order = self.earlier.time_columns().get(name, ColumnSchema("time")).order
            found = read_times(name, column, self.ids, self.where, self.schema, self.date_order or order)
            return times.encode(found, encoder, self.where)
        if encoder["kind"] == "words":
            return words.encode(column, encoder, self.where)
        return self.load(self.text_model or encoder["model"]).encode(column, encoder, self.where, self.work)

    def _filled(self, block: FeatureBlock, has_gaps: bool, flag_count: int) -> list[FeatureBlock]:
        if self.fill_missing is not None and block.kind != "category":
            block = replace(block, fill_missing=self.fill_missing, fills=None)
        if has_gaps and block.fill_missing is None and not block.fills:
            raise DglsampError(
                f"{block.where} has empty or NaN features, and the earlier encoding has no value for them. "
                "Ingest with --like and --fill-missing, or ingest and train on the earlier tables again."
            )
        return gaps.fill(block, has_gaps, flag_count, self.work)

    def like(
        self, wanted: Sequence[Description], has_gaps: Callable[[FeatureBlock], bool]
    ) -> list[FeatureBlock]:
        """`has_gaps` says whether a block, once its columns are matched, holds NaN."""
        count = len(self.ids)
        plain = [description for description in wanted if "encoder" not in description]
        own = [block for block in gaps.reopened(self.blocks, count) if not block.encoder]
        matched = iter(aligned(own, plain, count, self.where, self.columns) if plain or not wanted else ())
        result = []
        for description, following in zip_longest(wanted, wanted[1:]):
            if "encoder" not in description:
                block = next(matched)
                result += self._filled(block, has_gaps(block), following["width"] if block.flagged else 0)
            elif description["encoder"]["kind"] != "gaps":
                result.append(self._encoded(description["encoder"]))
        return result
