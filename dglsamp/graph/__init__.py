"""A graph as arrays, its blocks, and the primitives of sampling. Knows nothing of DGL."""
