"""Generated graphs and benchmarks. Run from the repository root; not installed."""
