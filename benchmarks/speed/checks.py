"""A ratio counts only where both sides did the same work and got the same result."""

from benchmarks.speed.processes import Failure

WORK_TOLERANCE = 0.05
SUBGRAPH_TOLERANCE = 0.10  # subgraphs differ in size far more than batches of nodes do
# PyG does not sample a node's neighbours again at a later hop, so its batches are smaller: in its favour.
PYG_LEAST_WORK = 0.7
ACCURACY_TOLERANCE = 0.04
LOSS_TOLERANCE = 0.10  # PyG's seeds keep their widest fan-out in every layer, which lowers its early loss
LOGIT_TOLERANCE = 1e-3  # of the largest logit


def same_work(job, side, ours, theirs, counts=("nodes", "edges"), pyg_least=PYG_LEAST_WORK):
    tolerance = 0 if job.task == "infer" else SUBGRAPH_TOLERANCE if job.subgraphs else WORK_TOLERANCE
    samples_less = side == "pyg_peer" and job.method == "sage" and job.task != "infer"
    if job.timed and side == "graphbolt_peer":  # it lists a node once for each edge that reaches it
        counts = ("edges",)
    for name in counts:
        if not (pyg_least if samples_less else 1 - tolerance) <= theirs[name] / ours[name] <= 1 + tolerance:
            raise Failure(f"unequal work: {theirs[name]:,.0f} {name} a batch to dglsamp's {ours[name]:,.0f}")


def same_settings(ours, theirs):
    """Of two accounts from `conditions.account`."""
    if any(ours[part] != theirs[part] for part in ("settings", "threads")):
        raise Failure(f"unequal settings: {theirs} to dglsamp's {ours}")


def same_accuracy(ours, theirs, guessing):
    if not abs(ours - theirs) <= ACCURACY_TOLERANCE:
        raise Failure(f"unequal accuracy: {theirs:.3f} to dglsamp's {ours:.3f}")
    if min(ours, theirs) <= guessing + ACCURACY_TOLERANCE:
        raise Failure(f"nothing was learnt: accuracy {min(ours, theirs):.3f}, by guessing {guessing:.3f}")


def same_loss(ours, theirs):
    if not abs(theirs / ours - 1) <= LOSS_TOLERANCE:
        raise Failure(f"unequal training loss: {theirs:.3f} to dglsamp's {ours:.3f}")


def same_logits(ours, theirs):
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    if not error <= LOGIT_TOLERANCE:
        raise Failure(f"unequal outputs from the same weights: they differ by {error:.2g} of the largest")
