"""Logging each epoch's numbers for TensorBoard."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dglsamp.runtime.folders import writable_folder
from dglsamp.store.errors import DglsampError


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise DglsampError("--tensorboard needs that package: pip install tensorboard")


@contextmanager
def logging_to(folder: str | os.PathLike, first_epoch: int) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Whatever the folder holds from `first_epoch` on is hidden, since a resumed run repeats those epochs."""
    from torch.utils.tensorboard import SummaryWriter

    path = writable_folder(Path(folder).expanduser())
    with closing(SummaryWriter(str(path), purge_step=first_epoch, flush_secs=5)) as writer:

        def log(row: dict[str, Any]) -> None:
            for name, value in row.items():
                if name != "epoch" and value is not None:
                    writer.add_scalar(name, value, row["epoch"])

        yield log
