PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find src csrc -type f -not -name '*.pyc')

# Compiling all of torch up front takes minutes. Python caches what it really imports instead.
INSTALL := -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
PYTEST := -m pytest -n logical --maxprocesses 4 --dist loadfile

.PHONY: demo test test-lowest lint benchmark

demo: $(VENV)/.base
	$(BIN)/boxsieve demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

# What needs no torch, with the lowest versions that pyproject.toml allows.
test-lowest: build/lowest/.pip
	$(PYTHON) .ci/lowest.py onnx > build/lowest/pins.txt
	build/lowest/bin/python $(INSTALL) -r build/lowest/pins.txt . --group base-test
	OMP_NUM_THREADS=1 build/lowest/bin/python $(PYTEST) --base

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CANDIDATES is a list of files; without it the boxes are generated.
benchmark: $(VENV)/.benchmark
	$(BIN)/python benchmarks/per_picture.py $(CANDIDATES)

# Dependency groups need pip 25.1.
$(VENV)/.pip build/lowest/.pip:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) 'pip>=25.1'
	@touch $@

$(VENV)/.base: $(VENV)/.pip $(SOURCES)
	@echo "Installing boxsieve in $(VENV); compiling its core takes about a minute."
	$(BIN)/python $(INSTALL) .
	@touch $@

$(VENV)/.test $(VENV)/.benchmark: $(VENV)/.%: $(VENV)/.pip $(SOURCES)
	@echo "Installing boxsieve with torch and the $* tools in $(VENV); this takes a few minutes."
	$(BIN)/python $(INSTALL) '.[all]' --group $*
	@touch $@ $(VENV)/.base
