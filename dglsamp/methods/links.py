"""The options that go with link tasks, and those that do not."""

from dglsamp.config import Config, flag
from dglsamp.store.errors import DglsampError

_READ_LABELS = (
    "examples",
    "node_type",
    "split",
    "threshold",
    "label_hops",
    "preset",
    "unsupervised",
    "inductive",
)
_WHY_NOT = {
    **dict.fromkeys(_READ_LABELS, "it is about nodes' labels"),
    **dict.fromkeys(("degree_inputs", "walk_inputs"), "a pair's score reads degrees and walks already"),
    "model": "the score needs a built-in model's embeddings: use the samplers in a loop of your own",
}
_METHODS = "sage", "full"
_WHY_NOT_METHOD = {
    "vrgcn": "its history would remember the links that a batch must not see",
    **dict.fromkeys(
        ("cluster", "saint"), "its subgraphs hold few of the pairs that a link is ranked against"
    ),
}


def check_link_options(config: Config) -> None:
    if not config.predicts_links:
        for name in (name for name in ("relation", "top_k") if getattr(config, name)):
            raise DglsampError(f"{flag(name)} applies to --task link and --task recommend")
        return
    if config.method not in _METHODS:
        why = _WHY_NOT_METHOD.get(
            config.method, "it cannot sample for learnt embeddings or several relations"
        )
        raise DglsampError(
            f"--method {config.method} does not go with --task {config.task}, since {why}: use {' or '.join(_METHODS)}"
        )
    for name, why in _WHY_NOT.items():
        if getattr(config, name):
            raise DglsampError(f"{flag(name)} does not go with --task {config.task}, since {why}")
