PYTHON ?= python3
BIN := .venv/bin
PIP := pip install --quiet --constraint constraints.txt

.PHONY: demo test lint test-dgl2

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
	$(BIN)/pytest --numprocesses 2

# mypy does not follow package-dir, so it checks a copy laid out as installed.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -r dglsamp build/typed/ && cp -r store cli build/typed/dglsamp/
	$(BIN)/mypy build/typed/dglsamp
