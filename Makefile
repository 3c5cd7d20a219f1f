PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find src csrc -type f -not -name '*.pyc')

# Compiling all of torch up front takes minutes. Python caches what it really imports instead.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmark

demo: $(VENV)/.base
	$(BIN)/boxsieve demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n logical --maxprocesses 4 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CANDIDATES is a list of files; without it the boxes are generated.
benchmark: $(VENV)/.benchmark
	$(BIN)/python benchmarks/per_picture.py $(CANDIDATES)

# Dependency groups need pip 25.1.
$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	@touch $@

$(VENV)/.base: $(VENV)/.pip $(SOURCES)
	@echo "Installing boxsieve in $(VENV); compiling its core takes about a minute."
	$(INSTALL) .
	@touch $@

$(VENV)/.test $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.pip $(SOURCES)
	@echo "Installing boxsieve with torch and the $* tools in $(VENV); this takes a few minutes."
	$(INSTALL) '.[all]' --group $*
	@touch $@ $(VENV)/.base
