"""What a method decides. The package's public names load on first use, so only the chosen sampler is imported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import dglsamp
from dglsamp.config import Config
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.features.typed import TypedReading
    from dglsamp.nn.custom import ModelSource
    from dglsamp.nn.head import ContextGroup
    from dglsamp.nn.model import Model
    from dglsamp.samplers.base import Sampler

_MODEL_OPTIONS = (
    "hidden layers dropout input_dropout bias layer_norm residual aggregator aggregator_width heads l2_norm"
)


class Epoch(NamedTuple):
    per_step: int  # items, over all ranks together
    subgraphs: int | None = None  # how many items there are, where they are not the task's nodes


class Method:
    options: tuple[str, ...] = ()  # besides those that all methods take
    fixed_defaults: dict[str, Any] = {}
    norm_kind: str | None = None  # None for that of --norm
    any_aggregator = False  # an estimator that reweighs its sample corrects a sum, but no other aggregator
    sampler_name = ""  # of its public sampler, where that cannot sample types
    takes_times = False

    def refusal(self, graph: dglsamp.Graph) -> str | None:
        """Why the method cannot train on this graph."""
        if graph.is_typed and self.sampler_name:
            return getattr(dglsamp, self.sampler_name).needs_one_relation
        if graph.is_timed and not self.takes_times:
            return "examples of different times cannot share a subgraph"
        return None

    def defaults(self, config: Config, graph: dglsamp.Graph) -> dict[str, Any]:
        """Values for the options that follow the graph. They overrule the general ones, which `config` holds."""
        return {}

    def norm(self, config: Config) -> dglsamp.Norm:
        """The matrix P that the sampler estimates, and that exact inference multiplies by."""
        return dglsamp.Norm(self.norm_kind or config.norm)

    def network(self, config: Config, **shape: Any) -> dglsamp.nn.GNN:
        return dglsamp.nn.GNN(**shape)

    def sampler(self, config: Config, model: Model) -> Sampler:
        raise NotImplementedError

    def epoch(self, config: Config, graph: dglsamp.Graph, sampler: Sampler, ranks: int) -> Epoch:
        return Epoch(config.batch_size)

    def model(
        self,
        config: Config,
        features: int,
        outputs: int,
        custom: ModelSource | None = None,
        context: Sequence[ContextGroup] = (),
        types: TypedReading | None = None,
    ) -> Model:
        """The built-in network, or the user's `custom` one."""
        from dglsamp.nn.custom import CustomModel
        from dglsamp.nn.typed import TypedGNN

        norm = self.norm(config)
        if config.aggregator == "gcn" and norm.loops:
            raise DglsampError(
                f"--method {config.method} averages a node with its neighbours already: drop --aggregator"
            )
        shape = {name: getattr(config, name) for name in _MODEL_OPTIONS.split()}
        shape |= {"precompute": bool(config.precompute), "embeds": config.embeds}
        shape |= {
            "encoder": bool(config.encoder),
            "context": None if config.plain or config.embeds else context,
        }
        # Without loops, nothing else reads a node's own row.
        shape |= {"norm": norm, "root": config.root or not norm.loops}
        if types is not None:
            counts = types.is_timed or not config.plain
            return TypedGNN(types, outputs, counts=counts, **shape | {"norm": dglsamp.Norm("mean")})
        network = self.network(config, features=features, outputs=outputs, **shape)
        return network if custom is None else CustomModel(custom, config, features, outputs, norm)
