PYTHON ?= python3
BIN := .venv/bin
PIP := pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

.PHONY: demo test lint test-dgl2 test-lowest test-bounds

.venv/ready: pyproject.toml constraints.txt setup.py dglsamp/dglsamp.pth
	$(PYTHON) -m venv .venv
	$(BIN)/$(PIP) --editable '.[dev]'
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

# The lower bounds of pyproject.toml, laid over the environment. It keeps its own torch, since PyPI's older ones
# are CUDA builds of several GB, and its own DGL, which is the lowest that this Python has a wheel for.
build/lowest/pins.txt: pyproject.toml | .venv/ready
	rm -rf build/lowest && mkdir -p build/lowest
	sed -nE '/^dependencies/,/^]/ s/^ *"([^"]+)>=([^",]+).*/\1==\2/p' $< | grep -vE '^(torch|dgl)==' > $@.new
	$(BIN)/pip install --quiet --only-binary :all: --no-compile --target build/lowest --requirement $@.new
	mv $@.new $@

# Pytest would look in the old packages for the plugins that the new ones declare.
test-lowest: build/lowest/pins.txt
	PYTHONPATH=$(CURDIR)/build/lowest NUMBA_CACHE_DIR=$(CURDIR)/build/lowest/kernels PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(PYTEST) -p xdist -p timeout tests/store tests/cli tests/test_released_formats.py

# The suite with Numba's bounds checks on. Kernels compile afresh, so it is slow.
test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds-cache $(PYTEST) tests/dglsamp tests/store
