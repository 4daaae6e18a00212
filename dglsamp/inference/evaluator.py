"""One model on one graph, asked again and again."""

import copy

import numpy as np

from dglsamp.graph.host_draw import HostDraw
from dglsamp.inference.inputs import Inputs
from dglsamp.inference.layerwise import Inference
from dglsamp.inference.typed import TimedInference, TypedInference
from dglsamp.interop.graph import Graph
from dglsamp.nn.model import Model
from dglsamp.runtime.ranks import Ranks


class Evaluator:
    """It keeps the work that a set of examples needs from one validation to the next."""

    def __init__(self, model: Model, inputs: Inputs, ranks: Ranks = Ranks()) -> None:
        self.model, self.inputs, self.ranks = model, inputs, ranks
        self._known: dict[bytes, Inference] = {}

    def seeing(self, graph: Graph) -> "Evaluator":
        """On the same store with other edges or examples; where it is typed, also with new rows."""
        inputs = copy.copy(self.inputs)
        inputs.graph, inputs.draw = graph, HostDraw(graph.topology)
        if graph.growth:
            inputs.features = inputs.first_layer = inputs.features.grown(graph.growth.new)  # type: ignore[attr-defined]
        return Evaluator(self.model, inputs, self.ranks)

    def on(self, examples: np.ndarray) -> Inference:
        graph = self.inputs.graph
        kind = TimedInference if graph.is_timed else TypedInference if graph.is_typed else Inference
        return self._known.setdefault(examples.tobytes(), kind(self.model, self.inputs, examples, self.ranks))
