"""What each contender runs, in its own process and environment.

A side has a function for each task that it takes part in: `sample`, `train` or `infer`. It is called as
`task(data, job, **setting)`, does its set-up, and returns an iterator with a `Step` for each batch or pass.
A side that times itself has a `turn` of its own, which gets whatever its task returned.
"""
