# PYTHON picks the interpreter (3.11). TORCH=cpu takes PyTorch's CPU build instead of the CUDA one.
PYTHON ?= python3
TORCH ?=
PORT ?= 5000

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export MLFLOW_DISABLE_TELEMETRY := true
export MLFLOW_MODEL_CATALOG_URI :=
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION := false
PIP := .venv/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: setup unlock repro refresh test lint docs site ablations ui scatter waymo-env

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	$(if $(filter cpu,$(TORCH)),$(PIP) --no-deps --index-url https://download.pytorch.org/whl/cpu torch)
	$(PIP) --editable ".[dev]"
# trackeval asks for numpy 2, which the nuScenes devkit forbids. It scores the same on numpy 1.26.
	$(PIP) --no-deps trackeval
	touch $@

# A killed DVC may leave locks that the next one cannot tell from a living one's.
unlock: setup
	@.venv/bin/python -c "from grae3dmot.experiments.reproduce import *; release_dead_locks()"

data: data.dvc | unlock
	.venv/bin/dvc pull --remote mini data.dvc
	touch $@

repro: unlock data
	.venv/bin/dvc repro
	@.venv/bin/grae report

# After a change to the code or the defaults: all that git keeps of the mini split's run.
# It lowers a floor of the tests only with LOWER=yes.
refresh: unlock
	dvc pull --remote mini data.dvc && grae use experiments/mini.yaml && dvc repro
	python tests/experiments/write_floors.py $(if $(filter yes,$(LOWER)),--lower) && grae report

# STUDIES="edges width" runs only those.
ablations: setup data
	.venv/bin/grae ablations $(STUDIES)

test: setup
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The references for commands, settings and Python, which git keeps.
docs: setup
	.venv/bin/python scripts/manual.py

site: setup
	.venv/bin/mkdocs build

# Opening the store first mends its paths, if the project has been moved.
ui: setup
	.venv/bin/python -c "from grae3dmot.experiments.runs import RunStore; RunStore()"
	.venv/bin/mlflow ui --backend-store-uri "$${MLFLOW_TRACKING_URI:-sqlite:///mlflow.db}" \
		--host 127.0.0.1 --port $(PORT) --workers 1

# It compiles against the installed torch, so it cannot be an extra.
scatter: setup
	$(PIP) setuptools wheel
	$(PIP) --no-build-isolation torch-scatter

# TensorFlow and torch cannot share an environment.
waymo-env: .venv-waymo/installed

.venv-waymo/installed:
	$(PYTHON) -m venv .venv-waymo
	.venv-waymo/bin/python -m pip install --quiet waymo-open-dataset-tf-2-12-0==1.6.7
	touch $@
