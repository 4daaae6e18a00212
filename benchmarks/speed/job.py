"""What both sides of a row are asked to do. Every environment imports it, so it needs nothing installed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    task: str  # a function of the side
    method: str
    widths: list[int]  # features, hidden layers, classes
    fanouts: list[int]
    parts: int
    batch: int  # nodes, partitions or subgraphs
    epoch_steps: int
    first_only: bool = False  # only the first batch is wanted, with its features
    steps: int = 1  # the most that a side is asked for
    device: str = "cpu"
    amp: bool = False  # bfloat16 autocast
    tf32: bool = False
    node_types: list[str] = field(default_factory=list)  # of a typed graph, in the store's order
    relations: list[list[str]] = field(default_factory=list)  # likewise: source type, name, target type
    timed: bool = False  # each seed sees only what is earlier than itself

    target = "paper"  # the type of the seeds, which alone has labels and times
    dropout = 0.5
    layer_size = 4096
    variance_weight = 0.5
    vrgcn_fanout = 2
    roots = 2000
    walk_length = 2

    @property
    def lr(self):
        """At 0.01, a deeper model's accuracy varies too much with the seed to compare two sides."""
        return 0.01 if len(self.widths) <= 3 else 0.003

    @property
    def subgraphs(self):
        return self.method in ("cluster", "saint")

    @property
    def features(self):
        """Whether a batch comes with its features."""
        return self.task == "train" or self.method == "cluster" or self.first_only

    @property
    def etypes(self):
        return list(map(tuple, self.relations))

    def by_type(self, seeds):
        return {self.target: seeds} if self.relations else seeds

    @property
    def prefetch(self):
        features = {name: ["feat"] for name in self.node_types} or ["feat"]
        names = {"prefetch_node_feats": features, "prefetch_labels": self.by_type(["label"])}
        return names if self.features else {}

    @property
    def typed_layers(self):
        """Per layer, the types that it must compute, each with the relations into it."""
        layers, needed = [], {self.target}
        for _ in self.fanouts:
            targets = [name for name in self.node_types if name in needed]
            layers.insert(0, {name: [one for one in self.etypes if one[2] == name] for name in targets})
            needed |= {source for source, _, target in self.relations if target in targets}
        return layers

    @property
    def options(self):
        """The same job as options of `dglsamp train`."""
        layerwise = {"batch_size": self.batch, "precompute": True}
        own = {
            "sage": {"batch_size": self.batch, "fanouts": ",".join(map(str, self.fanouts))},
            "cluster": {"parts_per_batch": self.batch},
            "fastgcn": layerwise | {"layer_size": self.layer_size},
            "asgcn": layerwise | {"layer_size": self.layer_size, "variance_weight": self.variance_weight},
            "vrgcn": layerwise | {"fanouts": str(self.vrgcn_fanout), "estimator": "cv"},
        }[self.method]
        shape = {"layers": len(self.widths) - 1, "hidden": self.widths[1], "dropout": self.dropout}
        shape |= {"plain": True, "baselines": False}  # the peers' model, and nothing else
        return own | shape | {"lr": self.lr, "weight_decay": 0, "input_dropout": 0, "scale": "none"}
