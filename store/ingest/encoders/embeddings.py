"""Free text as the embeddings of a sentence-transformers model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.ingest.readers import cells
from dglsamp.store.workspace import Workspace

_PROBE = "A quick brown fox jumps over 13 lazy dogs."  # its embedding tells whether a model is still the same
_PROBE_SIZE, _PROBE_TOLERANCE = 16, 2e-3
_TEXTS_AT_ONCE = 4096


def _refuse_own_code(folder: Path) -> None:
    """Some versions of sentence-transformers trust the code in a local folder, whatever they are told."""
    modules = (
        json.loads((folder / "modules.json").read_bytes()) if (folder / "modules.json").is_file() else []
    )
    for module in modules:
        if not module["type"].startswith("sentence_transformers."):
            raise ValueError(f"it needs code of its own, {module['type']}")


class TextModel:
    def __init__(self, name: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise DglsampError(
                f"The text model {name} needs sentence-transformers ({error}). Run: pip install 'dglsamp[text]'"
            ) from error
        try:
            _refuse_own_code(Path(name))
            self._model = SentenceTransformer(
                name, trust_remote_code=False, model_kwargs={"use_safetensors": True}
            )
        except Exception as error:  # the hub, the tokenizer and torch each have errors of their own
            raise DglsampError(
                f"The text model {name} cannot be loaded: {str(error).strip().partition(chr(10))[0]}. Give "
                "--text-model the name or folder of a model that has safetensors weights and no code of its own."
            ) from error
        self.name, self._probe = name, self._embed([_PROBE])[0]

    def _embed(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False))

    def fit(self, name: str) -> dict[str, Any]:
        probe = self._probe[:_PROBE_SIZE].astype(np.float64).round(4).tolist()
        return {
            "kind": "embedding",
            "column": name,
            "model": self.name,
            "width": len(self._probe),
            "probe": probe,
        }

    def encode(
        self, column: cells.Column, encoder: dict[str, Any], where: str, work: Workspace | None
    ) -> FeatureBlock:
        """Unit vectors, and zeros for an empty cell."""
        name, width = encoder["column"], encoder["width"]
        if (
            width != len(self._probe)
            or abs(self._probe[:_PROBE_SIZE] - encoder["probe"]).max() > _PROBE_TOLERANCE
        ):
            raise DglsampError(
                f"The text model {self.name} is not the one that encoded {name!r} before. Ingest with --like, "
                "and give the earlier model as --text-model."
            )
        # A text's batch affects its last digits, so the batches must not follow the order of the rows.
        distinct = pc.unique(text := cells.text(column)).drop_null().sort()
        values = (work.empty if work else np.empty)((len(distinct), width), np.float32)
        for span in spans(len(distinct), _TEXTS_AT_ONCE):
            if work:
                work.report(f"Embedding {name!r}", span.start / len(distinct))
            values[span] = self._embed(distinct[span].to_pylist())
        rows = np.asarray(pc.index_in(text, distinct).fill_null(-1))
        return FeatureBlock(values, where, [f"{name}[{k}]" for k in range(width)], encoder=encoder, rows=rows)
