PYTHON ?= python3
BIN := .venv/bin
PIP := pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

.PHONY: demo test lint test-dgl2 test-bounds

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/$(PIP) --editable '.[dev]'
	cp dglsamp/dglsamp.pth "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"
	touch $@

demo: .venv/ready
	$(BIN)/python -m benchmarks.graphs demo demo
	$(BIN)/dglsamp ingest --edges demo/edges.csv --nodes demo/nodes.csv -o demo/graph.store --overwrite
	$(BIN)/dglsamp train demo/graph.store --method cluster -o demo/run --overwrite
	$(BIN)/dglsamp predict demo/run -o demo/predictions.csv --overwrite
	head -n 4 demo/predictions.csv

test: lint
	$(PYTEST)

# mypy does not follow package-dir, so it checks a copy laid out as installed.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -r dglsamp build/typed/ && cp -r store cli build/typed/dglsamp/
	$(BIN)/mypy build/typed/dglsamp

# The loader tests, on a built wheel and on DGL 2.1.0 laid over the environment's own.
test-dgl2: .venv/ready
	rm -rf build/dgl2 build/lib
	$(BIN)/pip install --quiet --no-deps --target build/dgl2 dgl==2.1.0 .
	PYTHONPATH=build/dgl2 $(BIN)/python -c 'import dgl; assert dgl.__version__ == "2.1.0"'
	PYTHONPATH=build/dgl2 $(PYTEST) -k 'not unbiased' \
		tests/dglsamp/test_loader.py tests/dglsamp/samplers/test_contract.py tests/dglsamp/samplers/test_sage.py

# The suite with Numba's bounds checks on. Kernels compile afresh, so it is slow.
test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds-cache $(PYTEST) tests/dglsamp tests/store
