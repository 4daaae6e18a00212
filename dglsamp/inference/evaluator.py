"""One model on one graph, asked again and again."""

import numpy as np

from dglsamp.inference.inputs import Inputs
from dglsamp.inference.layerwise import Inference
from dglsamp.inference.typed import TimedInference, TypedInference
from dglsamp.nn.model import Model
from dglsamp.runtime.ranks import Ranks


class Evaluator:
    """It keeps the work that a set of examples needs from one validation to the next."""

    def __init__(self, model: Model, inputs: Inputs, ranks: Ranks = Ranks()) -> None:
        self.model, self.inputs, self.ranks = model, inputs, ranks
        self._known: dict[bytes, Inference] = {}

    def on(self, examples: np.ndarray) -> Inference:
        graph = self.inputs.graph
        kind = TimedInference if graph.is_timed else TypedInference if graph.is_typed else Inference
        return self._known.setdefault(examples.tobytes(), kind(self.model, self.inputs, examples, self.ranks))
