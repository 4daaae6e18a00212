"""dglsamp beside DGL, GraphBolt and PyG: `python -m benchmarks.speed --help`."""
