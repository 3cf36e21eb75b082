PYTHON ?= python3
IMAGE ?= kube-unstuck:0.1.0
JOBS ?= 4
BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)
DOWNLOADED := $(BIN)/python -m unstuck.demo.cluster
LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: demo test test-node lint bench image dist lock generate schema

demo: .venv/.ready
	@$(BIN)/unstuck demo $(ARGS)

test: .venv/.ready
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

test-node: .venv/.ready
	$(BIN)/python -m tests.node $(ARGS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(DOWNLOADED) actionlint .github/workflows/*.yaml

bench: .venv/.ready
	$(BIN)/python -m tools.benchmarks $(ARGS)

image:
	docker build --tag $(IMAGE) .

dist: .venv/.ready
	$(BIN)/python -m tools.generate.versions "$$TAG"
	$(UV) build --quiet --wheel --out-dir dist
	$(DOWNLOADED) helm package charts/kube-unstuck --destination dist

lock: | $(UV)
	$(LOCK) pyproject.toml -o requirements.lock
	$(LOCK) pyproject.toml --extra demo --group dev --constraint requirements.lock -o requirements-dev.lock

generate schema: .venv/.ready
	$(BIN)/python -m tools.generate

.venv/.ready: pyproject.toml requirements-dev.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip sync --quiet --python $(BIN)/python --compile-bytecode --require-hashes requirements-dev.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	@touch $@

# Debian's Python may have pip without venv.
.tools/bin/uv:
	$(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv \
	  || { rm -rf .tools; $(PYTHON) -m pip install --quiet --target .tools uv; }
