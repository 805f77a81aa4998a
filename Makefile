# Every target installs what it needs into .venv. It takes Python 3.10 or later and Rust.
PYTHON ?= python3
BIN := .venv/bin
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find rust -path rust/fuzz -prune -o \( -name '*.rs' -o -name Cargo.toml \) -print)
# It comes before each call of maturin, which then packs the command with the module.
BUILD_COMMAND := $(BIN)/python backend/spawngate_backend.py
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING := 1
# The tests start thousands of processes, and each would compile its imports again.
export PYTHONDONTWRITEBYTECODE :=
# Cargo, and the builds that tests start, would look for this make's jobserver.
unexport MAKEFLAGS MFLAGS
# Cargo's profile for the module and the command. A build in one must not pass for a build in another.
BUILD_PROFILE ?= release
BUILT := $(BIN)/.built-$(BUILD_PROFILE)
RUST_TESTS := cargo test --locked --quiet --workspace
FUZZ_CRATE := --manifest-path rust/fuzz/Cargo.toml
# $(call test_timeout,seconds): as in pyproject.toml, stacks are dumped just before a test is ended.
test_timeout = --timeout $1 -o faulthandler_timeout=$(shell expr $1 - 10)
BENCH := $(BIN)/pytest -q benches $(call test_timeout,600) --benchmark-quiet

.PHONY: build demo compile-rust-tests test test-rust test-unsafe test-python bench picture bench-short lint format

$(BIN)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --no-compile --group dev
	touch $@

$(BUILT): $(BIN)/.installed $(RUST_SOURCES)
	rm -f $(BIN)/.built*
	$(BUILD_COMMAND) --profile $(BUILD_PROFILE)
	VIRTUAL_ENV=$(CURDIR)/.venv PIP_QUIET=1 $(BIN)/maturin develop --profile $(BUILD_PROFILE) --locked --quiet
	touch $@

build: $(BUILT)

demo: build
	$(BIN)/python docs/examples/three_daemons.py

compile-rust-tests:
	$(RUST_TESTS) --no-run

test: test-rust test-python

test-rust:
	$(RUST_TESTS)

# The crate with the unsafe code, with the debug assertions that .ci/run turns off. Naming the module avoids a rebuild.
test-unsafe:
	cargo test --locked --quiet --tests -p spawngate-system -p spawngate-bindings \
		--config profile.dev.package.spawngate-system.debug-assertions=true

test-python: build
	$(BIN)/pytest -q -n 4

# The benchmarks run on Linux, and need cc and redis-server; the whole of them also GNU parallel, task-spooler and root.
bench: build
	$(BENCH) --figures build/figures.json
	$(BIN)/python -m pip install --quiet --group chart
	$(BIN)/python benches/chart.py build/figures.json docs/performance.svg

picture: build
	PATH="$(CURDIR)/$(BIN):$$PATH" python benches/picture.py docs/status.svg

bench-short: build
	$(BENCH) --short

lint: $(BIN)/.installed
	cargo fmt --check
	cargo fmt --check $(FUZZ_CRATE)
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --locked --quiet --all-targets -- -D warnings
	cargo clippy --locked --quiet --profile launcher --package spawngate-launcher --features no-libc -- -D warnings
	cargo clippy --locked --quiet $(FUZZ_CRATE) --no-default-features --target-dir target -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

format: $(BIN)/.installed
	cargo fmt
	cargo fmt $(FUZZ_CRATE)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# The long runs, each with its own target.
include $(wildcard .ci/*.mk)
