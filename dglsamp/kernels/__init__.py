"""Numba kernels: free functions on plain arrays."""
