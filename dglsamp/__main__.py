"""`python -m dglsamp`, which is how `torchrun -m dglsamp` starts each rank."""

from dglsamp.cli.main import run

if __name__ == "__main__":
    run()
