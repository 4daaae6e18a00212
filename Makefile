PYTHON ?= python$(shell cat .python-version)
# pyenv would look in .python-version alone.
OLDEST_PYTHON ?= PYENV_VERSION=3.12 python3.12
BIN := .venv/bin
PIP := pip install --quiet --constraint constraints.txt
PYTEST_OPTIONS := --quiet --numprocesses 2 --dist worksteal
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_OPTIONS)

.PHONY: demo test lint test-lowest test-triton test-bounds

# DGL's last wheel is for Python 3.12. Later ones run it too, but pip must be told to take it.
.venv/ready: pyproject.toml constraints.txt setup.py dglsamp/dglsamp.pth
	$(PYTHON) -m venv .venv
	$(BIN)/$(PIP) --editable '.[dev]'
	$(BIN)/$(PIP) --no-deps --only-binary :all: --python-version 3.12 --upgrade --target .venv/lib/python*/site-packages dgl==2.1.0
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

# A built wheel on the oldest Python, with the lower bounds of pyproject.toml.
build/lowest/ready: pyproject.toml
	rm -rf build/lowest && $(OLDEST_PYTHON) -m venv build/lowest
	sed -nE '/^dependencies/,/^]/ s/^ *"([^"]+)>=([^",;]+).*/\1==\2/p' $< > build/lowest/pins.txt
	build/lowest/bin/pip install --quiet --only-binary :all: --no-compile --requirement build/lowest/pins.txt \
		hypothesis packaging pytest pytest-timeout pytest-xdist
	touch $@

test-lowest: build/lowest/ready
	rm -rf build/lib && build/lowest/bin/pip install --quiet --no-deps --force-reinstall .
	build/lowest/bin/pip check
	OMP_NUM_THREADS=1 build/lowest/bin/pytest $(PYTEST_OPTIONS) -k 'not unbiased' --disable-warnings \
		tests/store tests/cli tests/test_released_formats.py tests/dglsamp/test_loader.py tests/dglsamp/samplers/test_sage.py \
		tests/dglsamp/links/test_answers.py

# The GPU kernels, run in Triton's interpreter and compiled for two cards. Neither needs a GPU.
test-triton: .venv/ready
	$(BIN)/$(PIP) triton
	TRITON_INTERPRET=1 $(PYTEST) tests/test_triton.py

# The suite with Numba's bounds checks on. Kernels compile afresh, so it is slow.
test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds-cache $(PYTEST) tests/dglsamp tests/store
