PYTHON ?= python$(file < .python-version)
WORKERS ?= 2
BIN := .venv/bin

# Tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo gpu test lint format

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/distgraph train train.epochs=3

test: lint
	$(BIN)/pytest --numprocesses=$(WORKERS)

# Needs an environment with a CUDA build of torch; see docs/gpu.md.
gpu:
	$(PYTHON) -c 'import torch; torch.cuda.init()'
	$(PYTHON) -m pytest --numprocesses=$(WORKERS) --dist=load tests/training/test_gpu.py \
		tests/cluster/test_ray.py::test_trainers_on_gpus_equal_local
	$(PYTHON) jobs/bench.py data.events=1000000 events=40000 batch_size=2000 rounds=3
	$(PYTHON) jobs/train.py data.events=20000000 data.nodes=10000000 \
		train.batch_size=8000 train.epochs=2 eval.enabled=false

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
