"""A dense table too large for its device, which holds only the most-read rows."""

import numpy as np
import torch

from dglsamp.ops.table import Nodes, Table
from dglsamp.runtime.transfer import CPU, gather, handed_over, send
from dglsamp.store.arrays import spans

_BYTES_AT_ONCE = 1 << 26


class HotTable(Table):
    """The rows of the nodes `hot`, at least one, lie on the device. The others are gathered on the host."""

    def __init__(self, data: np.ndarray, device: torch.device, hot: np.ndarray) -> None:
        super().__init__(data, device, False, False)
        self._slots = np.full(len(data), -1, np.int32)
        self._slots[hot] = np.arange(len(hot))
        self.hot = torch.empty(len(hot), data.shape[1], dtype=self.tensor.dtype, device=device)
        for span in spans(len(hot), 1 + _BYTES_AT_ONCE // data[:1].nbytes):
            self.hot[span] = gather(self.tensor, torch.from_numpy(hot[span])).to(device)
        if device.type == "cuda":
            self.hot[:1].cpu()  # loader threads read it on other streams, so it must be whole by then

    def take(self, nodes: Nodes, entries: int | None = None) -> torch.Tensor:
        ids = send(nodes, CPU).numpy()
        slots = self._slots[ids]
        cold = np.flatnonzero(slots < 0)
        rows = self.hot.index_select(0, send(slots.clip(0), self.device))
        return handed_over(rows.index_copy_(0, send(cold, self.device), super().take(ids[cold])))  # type: ignore[arg-type]
