import errno
import json
import os
import signal
from pathlib import Path

import pytest
import torch

import dglsamp
from dglsamp import DglsampError
from dglsamp.methods import METHODS
from dglsamp.runtime.run import Run
from dglsamp.training.trainer import Trainer
from tests import graphs

SEVERAL_STEPS = {"cluster": dict(parts_per_batch=2), "saint": dict(budget=50)}


def final_state(folder):
    state = Run(folder).tensors("checkpoint.pt")
    return (
        state["weights"]
        | dict(enumerate(state["memory"]))
        | {f"best {k}": v for k, v in graphs.weights_of(folder).items()}
    )


def at_step(number, action):
    steps = iter(range(1, 10**6))
    return lambda text, share=None: share is not None and next(steps) == number and action()


def crash():
    raise SystemExit


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "crash"])
def test_a_stopped_run_resumes_bit_for_bit(learnable, tmp_path, monkeypatch, method, stop):
    options = dict(epochs=4, **SEVERAL_STEPS.get(method, dict(batch_size=64)))
    whole = dglsamp.train(learnable, method, tmp_path / "whole", **options)
    if stop == "crash":
        monkeypatch.setattr("dglsamp.training.train._CHECKPOINT_SECONDS", 0)
        monkeypatch.setattr("dglsamp.training.train._CHECKPOINT_SHARE", float("inf"))
    action = crash if stop == "crash" else lambda: os.kill(os.getpid(), stop)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        dglsamp.train(learnable, method, tmp_path / "broken", progress=at_step(7, action), **options)
    position = Run(tmp_path / "broken").tensors("checkpoint.pt")["position"]
    assert position["epoch"] == 1 and position["step"] > 0
    resumed = dglsamp.train(learnable, output=tmp_path / "broken", resume=True)
    assert graphs.same_weights(final_state(tmp_path / "whole"), final_state(tmp_path / "broken"))
    assert [resumed[key] for key in ("val", "test", "epochs")] == [
        whole[key] for key in ("val", "test", "epochs")
    ]


def test_a_finished_run_can_go_on_for_more_epochs(learnable, tmp_path):
    dglsamp.train(learnable, "vrgcn", tmp_path / "whole", epochs=5)
    dglsamp.train(learnable, "vrgcn", tmp_path / "run", epochs=2, resume=True)
    assert dglsamp.train(learnable, "vrgcn", tmp_path / "run", epochs=5, resume=True)["epochs"] == 5
    assert graphs.same_weights(final_state(tmp_path / "whole"), final_state(tmp_path / "run"))


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize(("earlier_ranks", "steps"), [(1, 3), (2, 1)])
def test_a_first_epoch_resumed_with_its_seconds_spent_is_scored(learnable, tmp_path, earlier_ranks, steps):
    with pytest.raises(KeyboardInterrupt):
        dglsamp.train(learnable, "sage", tmp_path, batch_size=30, progress=at_step(3, interrupt))
    state = Run(tmp_path).tensors("checkpoint.pt")
    state["position"]["ranks"], state["position"]["tally"]["seconds"] = earlier_ranks, 100.0
    torch.save(state, tmp_path / "checkpoint.pt")
    result = dglsamp.train(learnable, output=tmp_path, resume=True, seconds=1e-3 if steps == 1 else 50)
    assert (result["epochs"], result["best_epoch"]) == (1, 1) and len(dglsamp.predict(tmp_path)) == 600
    assert steps / 10 <= Run(tmp_path).metrics()[0]["share"] < 1


@pytest.fixture
def run(learnable, tmp_path):
    dglsamp.train(learnable, "sage", tmp_path / "run", epochs=1)
    return tmp_path / "run"


def test_nothing_is_overwritten_unasked(learnable, run, tmp_path):
    before = graphs.weights_of(run)
    other = graphs.stored(graphs.uneven(), tmp_path / "other")
    for graph, options, message in [
        (learnable, {}, "holds a run"),
        (learnable, dict(resume=True, hidden=7), "cannot change"),
        (learnable, dict(resume=True, method="full"), "cannot change"),
        (other, dict(resume=True), "another store"),
        (learnable, dict(overwrite=True, split="wrong"), "no split scheme"),
    ]:
        with pytest.raises(DglsampError, match=message):
            dglsamp.train(graph, output=run, **options)
    assert graphs.same_weights(before, graphs.weights_of(run))
    with pytest.raises(DglsampError, match="is not a run"):
        dglsamp.train(learnable, output=tmp_path, overwrite=True)
    assert dglsamp.train(learnable, "full", run, epochs=1, overwrite=True)["method"] == "full"


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_overwrite_that_diverges_leaves_the_old_run(learnable, run, monkeypatch):
    before, step = files_of(run), Trainer.step
    with pytest.raises(DglsampError, match="diverged"):
        dglsamp.train(learnable, "full", run, overwrite=True, lr=1e6, layers=12, plain=True)
    assert files_of(run) == before
    monkeypatch.setattr("dglsamp.training.train._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Trainer, "step", lambda self, *batch: step(self, *batch) / (self.at.epoch < 3))
    with pytest.raises(DglsampError, match="diverged in epoch 4"):
        dglsamp.train(learnable, "full", run, overwrite=True)
    assert files_of(run) == before


@pytest.mark.parametrize("room", [0, 2, 3, 4, 5])
def test_an_overwrite_that_fills_the_disk_leaves_the_old_run(learnable, run, monkeypatch, room):
    before, written = files_of(run), iter(range(100))

    def sync(file):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(DglsampError, match="No space left.*another -o"):
        patch.setattr("os.fsync", sync)
        dglsamp.train(learnable, "full", run, overwrite=True, epochs=2)
    assert files_of(run).items() >= before.items()
    assert dglsamp.train(learnable, output=run, resume=True)["method"] == (
        "full" if room > 2 else "sage"
    )  # past the checkpoint


def test_an_interrupted_overwrite_serves_the_old_run_and_resumes_the_new(learnable, run, tmp_path):
    before = dglsamp.predict(run)
    dglsamp.train(learnable, "full", tmp_path / "whole", epochs=5)
    with pytest.raises(KeyboardInterrupt, match=f"Continue {run} with"):
        dglsamp.train(learnable, "full", run, epochs=5, overwrite=True, progress=at_step(3, interrupt))
    assert dglsamp.predict(run) == before
    assert dglsamp.train(learnable, output=run, resume=True)["run"] == str(run)
    assert graphs.same_weights(final_state(tmp_path / "whole"), final_state(run))
    assert files_of(run).keys() == files_of(tmp_path / "whole").keys()


@pytest.mark.parametrize("name", ["settings.json", "best.pt", "result.json"])
def test_a_crash_while_a_replacement_moves_in_loses_nothing(learnable, run, tmp_path, monkeypatch, name):
    dglsamp.train(learnable, "full", tmp_path / "whole", epochs=2)
    move = Path.replace
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda path, to: crash() if to == run / name else move(path, to))
        dglsamp.train(learnable, "full", run, epochs=2, overwrite=True)
    with pytest.raises(DglsampError, match="--resume"):
        dglsamp.predict(run)
    dglsamp.train(learnable, output=run, resume=True)
    assert dglsamp.predict(run) == dglsamp.predict(tmp_path / "whole")


def test_a_killed_run_predicts_only_when_asked(learnable, tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.training.train._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("dglsamp.training.train._CHECKPOINT_SHARE", float("inf"))
    for name, step in (("early", 1), ("killed", 2)):
        with pytest.raises(SystemExit):
            dglsamp.train(learnable, "full", tmp_path / name, progress=at_step(step, crash))
    with pytest.raises(DglsampError, match="not finished.*--resume, or pass --unfinished"):
        dglsamp.predict(tmp_path / "killed")
    with pytest.raises(DglsampError, match="not finished.*--resume$"):
        dglsamp.predict(tmp_path / "early", unfinished=True)
    dglsamp.train(learnable, "full", tmp_path / "one", epochs=1)
    assert dglsamp.predict(tmp_path / "killed", unfinished=True) == dglsamp.predict(tmp_path / "one")


def test_two_trainings_cannot_share_a_folder(learnable, run):
    with Run(run).claimed(True, False), pytest.raises(DglsampError, match="another training"):
        dglsamp.train(learnable, output=run, resume=True)


def test_default_folders_are_numbered(learnable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [
        dglsamp.train(learnable, "full", epochs=1, resume=resume)["run"] for resume in (False, False, True)
    ]
    assert runs == ["runs/g-full", "runs/g-full-2", "runs/g-full-2"]


def test_loading_a_run_executes_no_code(learnable, run, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    for name in ("best.pt", "checkpoint.pt"):
        torch.save(Payload(), run / name)
    for load in (lambda: dglsamp.predict(run), lambda: dglsamp.train(learnable, output=run, resume=True)):
        with pytest.raises(DglsampError, match="more than plain data"):
            load()
    assert not (tmp_path / "executed").exists()


def test_a_checkpoint_of_another_shape_is_a_clear_error(learnable, run):
    state = Run(run).tensors("checkpoint.pt")
    state["weights"]["layers.1.weight"] = torch.zeros(64, 0)
    torch.save(state, run / "checkpoint.pt")
    with pytest.raises(DglsampError, match="does not fit the model.*--overwrite"):
        dglsamp.train(learnable, output=run, resume=True)


def test_a_truncated_or_newer_run_is_a_clear_error(run):
    (run / "best.pt").write_bytes((run / "best.pt").read_bytes()[:200])
    with pytest.raises(DglsampError, match="damaged"):
        dglsamp.predict(run)
    (run / "settings.json").write_text(json.dumps(Run(run).description() | {"version": 99}))
    with pytest.raises(DglsampError, match="upgrade"):
        dglsamp.predict(run)


def test_a_large_graph_is_scored_rarely_once_its_score_is_steady(learnable, tmp_path, monkeypatch):
    options = {"epochs": 30, "patience": 0, "plain": True}
    usual = dglsamp.train(learnable, "cluster", tmp_path / "usual", **options)
    monkeypatch.setattr("dglsamp.training.schedule.LARGE_GRAPH", 0)
    rows = []
    result = dglsamp.train(learnable, "cluster", tmp_path / "rare", callback=rows.append, **options)
    scores, every = [row["val"] for row in rows], [row["val"] for row in Run(usual["run"]).metrics()]
    assert scores.count(None) > 5 and None not in (*scores[:3], scores[-1])
    assert all(score in (None, other) for score, other in zip(scores, every, strict=True))
    assert result["val"] == max(filter(None, scores))
    rows.clear()
    dglsamp.train(learnable, "cluster", tmp_path / "patient", callback=rows.append, patience=2, plain=True)
    assert rows[-1]["val"] is not None
