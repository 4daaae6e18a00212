"""DGL's side. It prints a line after each stretch of training: the seconds so far, and its exact validation score.

It pays for the cheaper of an exact and a sampled validation. The other is made off the clock.
"""

import json
import sys
import time

from benchmarks import conditions


def main(folder, split, job, started, stretches):
    conditions.collect_rarely()
    import dgl
    import numpy as np
    import torch

    from benchmarks.speed.job import Job
    from benchmarks.speed.sides import dgl_peer
    from benchmarks.speed.sides.data import Data

    class Split(Data):
        def _load(self, name):
            return torch.from_numpy(np.load(split)[name]) if name in ("train", "val") else super()._load(name)

    data, job, started = Split(folder, mapped=True), Job(**json.loads(job)), float(started)
    steps, graph = dgl_peer.train(data, job, bits=64, workers=0), None
    for count in json.loads(stretches):
        for _ in range(count):
            model = next(steps).outcome.__self__
        trained, nodes, layers = time.time(), data["val"], len(model.layers)
        if graph is None:
            graph = dgl_peer.dgl_graph(data, 64)
            whole = graph.formats(["coo", "csr", "csc"]).add_self_loop() if job.subgraphs else graph
        with torch.no_grad():
            model.eval()
            start = time.time()
            score = (
                (model([whole] * layers, data["features"])[nodes].argmax(1) == data["labels"][nodes])
                .float()
                .mean()
            )
            seconds = [time.time() - start]
            if not job.subgraphs:
                start, sampler = time.time(), dgl.dataloading.NeighborSampler(job.fanouts)
                for inputs, _, blocks in dgl.dataloading.DataLoader(
                    graph, nodes, sampler, batch_size=4 * job.batch
                ):
                    model(blocks, data["features"].index_select(0, inputs)).argmax(1)
                seconds.append(time.time() - start)
        model.train()
        started += time.time() - trained - min(seconds)
        print(
            json.dumps({"seconds": time.time() - started, "val": float(score), "validation": min(seconds)}),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
