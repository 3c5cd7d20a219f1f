PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find src csrc -type f -not -name '*.pyc')

# Compiling all of torch up front takes minutes. Python caches what it really imports instead.
INSTALL := -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
PYTEST := -m pytest -n logical --maxprocesses 4 --dist loadfile
CORE_TESTS := $(addprefix tests/,boxes suppress recipe heads evaluate tune/test_stages.py)
test test-lowest test-sanitized test-wheel: export OMP_NUM_THREADS = 1

.PHONY: demo test test-lowest test-sanitized test-small wheel test-wheel lint benchmark
.PHONY: test-library test-library-sanitized test-arm test-windows fuzz

demo: $(VENV)/.base
	$(BIN)/boxsieve demo

test: lint
	$(BIN)/python $(PYTEST)

# What needs no torch, with the lowest versions that pyproject.toml allows.
test-lowest: build/lowest/.pip
	$(PYTHON) .ci/lowest.py onnx > build/lowest/pins.txt
	build/lowest/bin/python $(INSTALL) -r build/lowest/pins.txt . --group base-test
	build/lowest/bin/python $(PYTEST) --base

# Python itself is not built with ASan, so its runtime is loaded first, and leaks go unchecked.
test-sanitized: $(VENV)/.test
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target build/sanitized/site . \
	    -Cbuild-dir=build/sanitized/core -Ccmake.define.BOXSIEVE_SANITIZE=ON -Cinstall.strip=false
	LD_PRELOAD="$(shell $(CXX) -print-file-name=libasan.so) $(shell $(CXX) -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CURDIR)/build/sanitized/site \
	    $(BIN)/python $(PYTEST) --capture=sys $(CORE_TESTS) --ignore tests/suppress/test_compile.py

# The last commit, installed from its git URL without the tuner's and the report's packages.
test-small: build/small/.pip
	build/small/bin/python $(INSTALL) --no-deps --force-reinstall git+file://$(CURDIR)
	build/small/bin/python $(INSTALL) --group small --no-warn-conflicts pytest hypothesis
	build/small/bin/python -m pytest tests/test_small_install.py

wheel: build/wheel/.pip
	rm -rf build/wheel/plain dist
	build/wheel/bin/python $(INSTALL) --group wheel
	build/wheel/bin/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel/plain .
	PATH="$(CURDIR)/build/wheel/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/plain/*.whl

# The demo runs outside the checkout, with no compiler on the PATH.
test-wheel: wheel
	away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && $(PYTHON) -m venv "$$away" && \
	(cd "$$away" && export PATH="$$away/bin" && \
	    python $(INSTALL) --only-binary :all: "$(CURDIR)"/dist/*.whl && boxsieve demo) && \
	"$$away/bin/python" $(INSTALL) 'pip>=25.1' && "$$away/bin/python" $(INSTALL) --group base-test && \
	"$$away/bin/python" $(PYTEST) --base $(CORE_TESTS) tests/cli

# Builds libboxsieve in build/$(1) with the options $(2).
build_library = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING $(2) && cmake --build build/$(1)
# Its tests reach it through the program `replay`, and compare it with Python on this machine.
test_library = BOXSIEVE_REPLAY="$(1)" $(BIN)/python -m pytest -o pythonpath=libboxsieve/tests libboxsieve/tests
CROSS := -DBOXSIEVE_TESTS=ON -Dnlohmann_json_DIR=$(CURDIR)/build/json/share/cmake/nlohmann_json

test-library: $(VENV)/.test
	$(call build_library,library,-DBOXSIEVE_TESTS=ON)
	cmake --install build/library --prefix $(CURDIR)/build/library/prefix
	BOXSIEVE_PREFIX=$(CURDIR)/build/library/prefix $(call test_library,build/library/libboxsieve/replay)

test-library-sanitized: $(VENV)/.test
	$(call build_library,sanitized/library,-DBOXSIEVE_TESTS=ON -DBOXSIEVE_SANITIZE=ON)
	$(call test_library,build/sanitized/library/libboxsieve/replay)

test-arm: $(VENV)/.test build/json
	$(call build_library,arm,$(CROSS) -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++)
	$(call test_library,qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/libboxsieve/replay)

# Left to itself, Wine's server quits after each program, and drops one that starts just then.
test-windows: export WINEPREFIX = $(CURDIR)/build/wine
test-windows: export WINEDEBUG = -all
test-windows: export WINEDLLOVERRIDES = mscoree,mshtml,winemenubuilder.exe,winedbg.exe=
test-windows: $(VENV)/.test build/json
	$(call build_library,windows,$(CROSS) -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix)
	mkdir -p $(WINEPREFIX)
	wineserver --persistent=60; trap 'wineserver --kill' EXIT; \
	$(call test_library,wine build/windows/libboxsieve/replay.exe)

# A cross compiler gets the JSON library alone, not the rest of this machine's headers.
build/json:
	mkdir -p $@/include $@/share/cmake
	cp -r /usr/include/nlohmann $@/include && cp -r /usr/share/cmake/nlohmann_json $@/share/cmake

FUZZ_SECONDS ?= 300
fuzz: $(VENV)/.test
	$(call build_library,fuzz,-DBOXSIEVE_FUZZ=ON -DBOXSIEVE_SANITIZE=ON -DBOXSIEVE_AVX=OFF \
	    -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link)
	$(BIN)/python libboxsieve/tests/cases.py build/fuzz/corpus
	build/fuzz/libboxsieve/fuzz build/fuzz/corpus -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=build/fuzz/

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# docs/benchmarks.md lists the ARGS; without any the boxes are generated.
benchmark: $(VENV)/.benchmark
	$(BIN)/python benchmarks/run.py $(ARGS)

# Dependency groups need pip 25.1.
$(VENV)/.pip build/lowest/.pip build/small/.pip build/wheel/.pip:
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
	$(BIN)/python $(INSTALL) --no-deps --group peers
	@touch $@ $(VENV)/.base
