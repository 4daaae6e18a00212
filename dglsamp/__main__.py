"""`python -m dglsamp`, which is how `torchrun -m dglsamp` starts each rank."""

from dglsamp.cli.main import main

if __name__ == "__main__":
    main(prog_name="dglsamp")
