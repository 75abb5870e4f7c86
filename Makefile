# Shortcuts over CMake. Everything they make goes into build/, .venv/ and .work/.
BUILD ?= build
VENV ?= .venv
PYTHON ?= python3
FUZZ_SECONDS ?= 600
JOBS ?= $(shell nproc)
BIN = $(abspath $(VENV))/bin
C_FILES = $(shell find include src python tests examples bench -name '*.[ch]')
PYTEST = INGOT_BUILD_DIR=$(BUILD) $(BIN)/python -m pytest -n $(JOBS) --dist worksteal
MAKEFLAGS += --no-print-directory

.PHONY: all install demo develop test test-tools test-full fuzz sanitize record bench lint format clean

all:
	cmake -S . -B $(BUILD) -DINGOT_PYTHON=OFF -DINGOT_TESTS=OFF
	cmake --build $(BUILD) -j $(JOBS)

install: all
	cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

demo: all
	$(BUILD)/ingot compile examples/digits/digits.onnx -o $(BUILD)/digits.ingot
	$(BUILD)/classify_digits $(BUILD)/digits.ingot examples/digits/samples.txt

# Installs one of pyproject.toml's dependency groups.
$(VENV)/%.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1'
	$(BIN)/python -m pip install -q --group $*
	touch $@

# Everything, with the C tests and the extension for the virtual environment.
develop: $(VENV)/test.installed
	.ci/get-cmocka
	cmake -S . -B $(BUILD) -DINGOT_TESTS=ON -DINGOT_WERROR=ON -DINGOT_PYTHON=ON \
	    -DPython_EXECUTABLE=$(BIN)/python
	cmake --build $(BUILD) -j $(JOBS)

test: develop
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure
	$(PYTEST) $(ARGS)

# The tests that `make test` skips where clang, a cross compiler or another tool is missing.
test-tools: develop
	$(PYTEST) -m needs $(ARGS)

test-full: develop $(VENV)/full.installed
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure
	$(PYTEST) --full --fences $(ARGS)

# Each fuzzer in turn, or those that ARGS names.
fuzz: develop
	cmake -S . -B $(BUILD)-fuzz -DCMAKE_C_COMPILER=clang -DINGOT_FUZZ=ON -DINGOT_PYTHON=OFF
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers
	PYTHONPATH=python:tests:tests/fuzz INGOT_BUILD_DIR=$(BUILD) $(BIN)/python tests/fuzz/run.py \
	    $(BUILD)-fuzz $(ARGS) -max_total_time=$(FUZZ_SECONDS)

# ARGS may start with a benchmark that is a program of its own.
BENCH_PROGRAM = $(filter operators growth,$(firstword $(ARGS)))
BENCH = $(if $(BENCH_PROGRAM),bench.$(ARGS),bench --ingot $(BUILD)/ingot $(ARGS))
bench: develop $(VENV)/bench.installed
	PYTHONPATH=python $(BIN)/python -m $(BENCH)
	$(if $(ARGS),,PYTHONPATH=python $(BIN)/python -m bench.decode --ingot $(BUILD)/ingot)
	$(if $(ARGS),,PYTHONPATH=python $(BIN)/python -m bench.images)
	$(if $(ARGS),,PYTHONPATH=python $(BIN)/python -m bench.serving)
	$(if $(ARGS),,PYTHONPATH=python $(BIN)/python -m bench.libraries)

sanitize: $(VENV)/test.installed
	.ci/get-cmocka
	PYTHON=$(BIN)/python .ci/sanitize address
	PYTHON=$(BIN)/python .ci/sanitize address -n $(JOBS) tests/operators/test_conformance.py::test_built_in
	PYTHON=$(BIN)/python .ci/sanitize thread

# Adds what is new to the files and the public surface that tests hold every later release to.
record: develop
	INGOT_BUILD_DIR=$(BUILD) PYTHONPATH=python:tests $(BIN)/python -m released

lint: develop $(VENV)/lint.installed
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python .ci/tidy.py $(BUILD)

format: $(VENV)/lint.installed
	@$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf $(BUILD) $(BUILD)-fuzz python/ingot/*.so
