"""dglsamp's side: a run with default options, which prints a line after each validation."""

import json
import sys
import tempfile
import time
from contextlib import suppress

from benchmarks import conditions


def main(store, method, started):
    conditions.collect_rarely()
    import dglsamp
    from dglsamp.store.errors import Interrupted

    def show(row):
        if row["val"] is not None:
            print(json.dumps({"seconds": time.time() - float(started), "val": row["val"]}), flush=True)

    with tempfile.TemporaryDirectory() as folder, suppress(Interrupted):
        dglsamp.train(store, method, folder, baselines=False, callback=show)


if __name__ == "__main__":
    main(*sys.argv[1:])
