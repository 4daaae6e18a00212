import subprocess
import sys


def test_a_kernel_leaves_torchs_thread_count_alone():
    script = """
import torch
from dglsamp import ops
torch.set_num_threads(1)
ops.dropout(torch.ones(999, 999), 0.5)
print(torch.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]
