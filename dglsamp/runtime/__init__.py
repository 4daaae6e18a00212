"""The process and its surroundings: threads, memory, devices, ranks, the cache and the run folder."""
