"""Every training option, once, for the command line and the Python API alike. Imports nothing heavy."""

import numbers
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, get_args, get_origin

from dglsamp.store.errors import DglsampError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Rules(NamedTuple):
    help: str
    least: float
    most: float
    shapes_model: bool  # so it cannot apply to a model of the user's own


def option(
    help: str, default: Any = None, least: float = 0, most: float = 2**31 - 1, shapes_model: bool = False
) -> Any:
    """A field of Config. Without a default, it follows the graph or other options."""
    return field(default=default, metadata={"rules": Rules(help, least, most, shapes_model)})


@dataclass(frozen=True)
class Config:
    """One run's options. Those that follow the graph are None until the run is set up."""

    method: str = "sage"
    preset: str | None = None
    model: str | None = None  # the name of a user's own

    # The loop
    epochs: int = option("Most passes over the training nodes.", least=1)
    patience: int = option("Stop after this many epochs without a better validation result; 0 never stops.")
    seconds: float | None = option("Stop after about this much training and validation time.", least=0.001)
    lr: float = option("Adam's learning rate.", most=10**6)
    weight_decay: float = option("L2 penalty on the first layer's weights.", most=10**6)
    average: bool = option("Score and keep a running average of the weights.  [default: on, unless --plain]")
    amp: bool = option("Compute in bfloat16 where torch finds it safe.", False)
    seed: int = option("Seed of the weights, the batches and dropout.", 0, most=2**63 - 1)

    # Where the work lies
    sample_on: Literal["auto", "host", "device"] = option(
        "Where the graph lies and batches are drawn; auto takes a GPU where the graph fits.", "auto"
    )
    features_on: Literal["auto", "host", "device", "shards"] = option(
        "Where the features lie: whole on each device, a shard per rank, or on the host with the most-read rows "
        "on the device.",
        "auto",
    )

    # The task
    task: Literal["classify", "regress", "link", "recommend"] | None = option(
        "Predict labels, which pairs will link, or each node's next links.  [default: by the store's labels]"
    )
    metric: (
        Literal["accuracy", "auc", "ap", "f1", "micro_f1", "r2", "rmse", "mae", "mrr", "recall", "ndcg"]
        | None
    ) = option("The score that chooses the epoch.  [default: by the training labels]")
    baselines: bool = option("Score simple models beside this one.", True)
    examples: str | None = option("A table of id, time, label and split, in place of the store's labels.")
    node_type: str | None = option("The node type to predict for.  [default: the only one that fits]")
    relation: str | None = option("The relation whose links to predict.  [default: the only one that fits]")
    top_k: int = option("The length of the lists that recall and ndcg score.  [default: 20]", None, 1, 10**6)
    split: str = option("Which of the store's split schemes to use.  [default: its first]")
    inductive: bool = option("Train on the subgraph of the training nodes alone.", False)
    threshold: float | None = option(
        "Score above which a class is predicted, of two or of several per node.  [default: the best on validation]",
        None,
        1e-6,
        1 - 1e-6,
    )
    unsupervised: bool = option(
        "Learn embeddings from random walks, without labels.", False, shapes_model=True
    )
    walk_loss: Literal["softmax", "sigmoid"] | None = option(
        "The loss of --unsupervised; sigmoid is the paper's.  [default: softmax]"
    )

    # The model
    plain: bool = option(
        "The paper's bare model, with no added inputs, norms or head.  [default: for words with few labels]"
    )
    encoder: bool = option("Pass each node's features through a layer of their own first.", shapes_model=True)
    degree_inputs: bool = option("Show the head the degrees around each node.", shapes_model=True)
    walk_inputs: bool = option("Show the head where walks from each node end.", shapes_model=True)
    label_hops: int = option(
        "Show the head the training labels within so many steps of each node.", None, 0, 64, shapes_model=True
    )
    scale: Literal["auto", "none", "row", "unit", "standard"] = option(
        "Feature scaling: by row sum, to unit length, or standardised on the training nodes.", "auto"
    )
    layers: int = option("Graph layers.  [default: 2, or one per fan-out]", None, 1, 64)
    hidden: int = option("Width of the hidden layers.", None, 1, 16384)
    dropout: float = option("Probability of dropping a hidden unit.", most=0.99)
    input_dropout: float = option("Probability of dropping a feature.", most=0.99, shapes_model=True)
    bias: bool = option("Give the layers a bias.", True, shapes_model=True)
    layer_norm: bool = option("Normalise each hidden layer.", shapes_model=True)
    residual: bool = option("Add each hidden layer's input to its output.", shapes_model=True)
    aggregator: Literal["mean", "gcn", "pool", "lstm", "gat"] = option(
        "How neighbours combine.", "mean", shapes_model=True
    )
    aggregator_width: int | None = option("Inner width of pool and lstm.", None, 1, 16384, shapes_model=True)
    heads: int | None = option("Attention heads of gat.  [default: 4]", None, 1, 64, shapes_model=True)
    l2_norm: bool = option(
        "Scale the embedding to unit length.  [default: with --unsupervised]", shapes_model=True
    )

    # Options of some methods only: see dglsamp.methods
    batch_size: int = option("Training nodes or links per step, over all ranks together.", least=1)
    fanouts: list[int] = option(
        "Neighbours per node, input layer first; one number serves all layers.", most=10**6
    )
    relation_fanouts: str | None = option("Other fan-outs for some relations, as in cites=5,writes=-1.")
    neighbours: Literal["latest", "uniform"] | None = option(
        "Which earlier neighbours a node takes.  [default: latest, where there are times]"
    )
    layer_size: int = option("Nodes drawn per layer.", None, 1, 10**7)
    precompute: bool = option("Aggregate the first layer once, exactly, before training.", shapes_model=True)
    norm: Literal["gcn", "mean"] = option("The GCN norm, or the mean beside the node's own row.", "gcn")
    normalise: bool = option("Rescale each row's weights to sum to 1, as the paper does. It adds bias.")
    replace: bool = option("Sample with replacement.")
    weighted_sampling: bool = option("Sample by edge weight, with replacement.", False)
    importance: bool = option("Draw by squared column norm, not uniformly.", True)
    restricted: bool = option("Draw among the upper layer's neighbours, not from the whole graph.", True)
    estimator: Literal["ns", "cv", "cvd"] = option("[default: cvd with dropout, else cv]")
    stop_gradient: bool = option("Pass no gradient through cvd's mean stream.", False, shapes_model=True)
    variance_weight: float = option("Weight of the variance loss.", 0.5, most=10**6, shapes_model=True)
    attention: bool = option("Weigh edges by the learnt score.", False, shapes_model=True)
    skip: bool = option("Add the two-hop skip connection to the top layer.", False, shapes_model=True)
    self_weight: float = option("Propagate with P + this times I.", 0.0, most=10**6)
    parts_per_batch: int = option("Partitions in each rank's batch.", least=1)
    parts: int | None = option("Partition again into this many.  [default: the store's partitions]", least=1)
    random_parts: bool = option("Use random partitions, the paper's baseline.", False)
    diagonal: float = option("Diagonal enhancement: extra self weight, as a multiple.", 0.0, most=10**6)
    root: bool = option("Give a node's own row a weight matrix of its own.", shapes_model=True)
    rounds: int = option("Rounds of importance sampling; -1 until it settles.", 0, -1, 1000)
    mode: Literal["node", "edge", "walk"] = option("What is drawn for a subgraph.", "walk")
    budget: int = option("Nodes, edges or walks per subgraph.", None, 1, 10**7)
    walk_length: int = option("Steps per walk.", 2, 1, 100)
    coverage: int = option("How often the trial subgraphs hold an average node.", 50, 1, 10_000)

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        """A copy in which the options that are None take these values."""
        return replace(
            self, **{name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    @property
    def predicts_links(self) -> bool:
        return self.task in ("link", "recommend")

    @property
    def embeds(self) -> bool:
        """Whether the top graph layer gives embeddings, which are trained by pairs."""
        return self.unsupervised or self.predicts_links

    @property
    def sampled_layers(self) -> int:
        return self.layers - bool(self.precompute)

    @property
    def sampled_fanouts(self) -> list[int]:
        """One per sampled layer. A precomputed layer is exact, so its number may be left out."""
        if len(self.fanouts) not in (1, self.layers, self.sampled_layers):
            raise DglsampError(
                f"--fanouts lists {len(self.fanouts)} numbers for {self.layers} layers: give one for each"
            )
        return (self.fanouts * self.layers)[-self.sampled_layers :]


OPTIONS = {entry.name: entry for entry in fields(Config) if entry.metadata}
COMPARED = (
    "seconds",
    "epochs",
    "layers",
    "hidden",
    "dropout",
    "lr",
    "scale",
    "examples",
    "node_type",
    "task",
    "split",
    "inductive",
    "metric",
    "plain",
)
TUNED_WITH = (
    "seed",
    "relation",
    "top_k",
    "examples",
    "node_type",
    "task",
    "split",
    "inductive",
    "metric",
    "threshold",
    "epochs",
    "layers",
    "hidden",
    "plain",
    "amp",
    "baselines",
)


def train_command(store: str, options: Mapping[str, Any]) -> str:
    """The command line that trains with these options."""
    words = ["dglsamp", "train", store]
    for name, value in options.items():
        words += (
            [flag(name if value else f"no_{name}")] if isinstance(value, bool) else [flag(name), str(value)]
        )
    return shlex.join(words)


def rules_of(name: str) -> Rules:
    return OPTIONS[name].metadata["rules"]


def kind_of(name: str) -> Any:
    """bool, int, float, str, list, or a tuple of the allowed words."""
    kind: Any = OPTIONS[name].type
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    return get_args(kind) if get_origin(kind) is Literal else get_origin(kind) or kind


def checked_number(name: str, value: Any, kind: type, least: float, most: float) -> Any:
    is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real) and not isinstance(
        value, bool
    )
    if is_number and least <= value <= most:
        return kind(value)
    noun = "whole number" if kind is int else "number"
    raise DglsampError(f"{flag(name)} must be a {noun} from {least:,} to {most:,}, not {value!r}")


def checked(name: str, value: Any) -> Any:
    """`value` as the option's type, if it is within the option's limits."""
    kind, rules = kind_of(name), rules_of(name)
    if kind in (int, float):
        return checked_number(name, value, kind, rules.least, rules.most)
    if kind is list:
        parts = value.split(",") if isinstance(value, str) else value
        try:
            sizes = [int(str(part)) for part in (parts if isinstance(parts, list | tuple) else [parts])]
        except ValueError:
            sizes = []
        if sizes and all(size == -1 or 1 <= size <= rules.most for size in sizes):
            return sizes
        wanted = f"numbers such as 25,10, each from 1 to {rules.most:,}, or -1 for all"
    elif value in kind if isinstance(kind, tuple) else isinstance(value, kind):
        return value
    else:
        wanted = f"one of {', '.join(kind)}" if isinstance(kind, tuple) else f"a {kind.__name__}"
    raise DglsampError(f"{flag(name)} must be {wanted}, not {value!r}")
