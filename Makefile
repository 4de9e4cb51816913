PYTHON ?= python3
VENV = .venv
CLASSIC = .venv-classic
# Two single-threaded workers get more from two cores than one with two threads.
# The tests expect a CPU's exact results. `make test-gpu` is for the GPU.
ONE_CPU_THREAD = CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
TWO_WORKERS = --numprocesses 2 --dist loadfile

.PHONY: demo test lint test-classic test-gpu check-cuda

demo: $(VENV)/installed
	$(VENV)/bin/a2e2 demo --work-dir work_dirs/demo

test: lint
	$(ONE_CPU_THREAD) $(VENV)/bin/pytest $(TWO_WORKERS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	@if command -v npx >/dev/null; then npx --yes @biomejs/biome@2.3.8 ci; \
	else echo "There is no Node.js, so the report's scripts are not linted."; fi

test-gpu: $(VENV)/installed
	$(VENV)/bin/pytest tests/gpu

# Compiles mmcv's CUDA sources with no GPU. It is too slow for CI.
check-cuda: $(VENV)/installed
	$(VENV)/bin/python tools/stack/install.py current --check-cuda

test-classic: $(CLASSIC)/installed
	$(ONE_CPU_THREAD) $(CLASSIC)/bin/pytest $(TWO_WORKERS) tests/integration

$(VENV)/installed: pyproject.toml tools/stack/install.py
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python tools/stack/install.py current
	$(VENV)/bin/python -m pip install --editable '.[dev]'
	touch $@

$(CLASSIC)/installed: pyproject.toml tools/stack/install.py
	test -x $(CLASSIC)/bin/python || $(PYTHON) -m venv $(CLASSIC)
	$(CLASSIC)/bin/python tools/stack/install.py classic
	$(CLASSIC)/bin/python -m pip install --editable '.[test]'
	touch $@
