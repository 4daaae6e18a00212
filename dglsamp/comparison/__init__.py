"""Which sampler suits a graph: trials, their verdict, and the report."""
