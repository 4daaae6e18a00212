"""Checks and benchmarks the CUDA path: `python -m benchmarks.gpu`."""
