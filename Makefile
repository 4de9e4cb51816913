PYTHON ?= python3
CLASSIC = .venv-classic
# Two single-threaded workers get more from two cores than one with two threads.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
TWO_WORKERS = --numprocesses 2 --dist loadfile

.PHONY: demo test lint test-classic

demo: .venv/installed
	.venv/bin/a2e2 demo --work-dir work_dirs/demo

test: lint
	$(ONE_THREAD) .venv/bin/pytest $(TWO_WORKERS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

test-classic: $(CLASSIC)/installed
	$(ONE_THREAD) $(CLASSIC)/bin/pytest $(TWO_WORKERS) tests/integration

.venv/installed: pyproject.toml tools/stack/install.py
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python tools/stack/install.py current
	.venv/bin/python -m pip install --editable '.[dev]'
	touch $@

$(CLASSIC)/installed: pyproject.toml tools/stack/install.py
	test -x $(CLASSIC)/bin/python || $(PYTHON) -m venv $(CLASSIC)
	$(CLASSIC)/bin/python tools/stack/install.py classic
	$(CLASSIC)/bin/python -m pip install --editable '.[test]'
	touch $@
