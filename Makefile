PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-deploy test-wheel lint docs bench constraints

demo: .venv/.core  ## Run the monitor offline on a simulated landscape.
	$(BIN)/vegcube demo

test: .venv/.test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

test-deploy: .venv/.test-deploy .venv/tools  ## Real clusters and Kubernetes, all on loopback.
	PATH="$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest tests/deploy

test-wheel: | $(BIN)/python  ## Build the wheel, install it alone, and run the demo elsewhere.
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	$(BIN)/python -m venv --without-pip "$$scratch/env"; \
	$(BIN)/python -m pip --python "$$scratch/env" install --quiet --no-compile \
		--constraint constraints.txt "$$scratch"/*.whl; \
	cd "$$scratch"; env -u PYTHONPATH env/bin/vegcube demo

docs: .venv/.docs  ## Build the manual as a site, in build/docs. A warning is an error.
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev  ## Time everything against its peers. Run nothing else meanwhile.
	$(BIN)/python -m benchmarks

constraints:  ## Pin the newest versions that work together on every supported Python.
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . && touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python  # The extra of that name.
	$(INSTALL) '.[$*]' && touch $@

.venv/tools: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge \
		etcd kubernetes-client kubernetes-server kustomize
