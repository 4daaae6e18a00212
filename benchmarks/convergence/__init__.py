"""Time to a good model, as whole processes with validation: `python -m benchmarks.convergence`."""
