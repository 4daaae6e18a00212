"""Torch operators and Triton kernels, for tensors on any device. None of them reads back from it."""
