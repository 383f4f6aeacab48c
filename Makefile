# Every target sets up what it needs, in .venv, build/ and target/.
PYTHON ?= python3
BIN := .venv/bin
# The tests run on a wheel of their own. It is built with Rust's overflow checks, from the same
# objects as the Rust tests, and takes a fraction of the time of the optimised build in .venv.
TESTED := build/tested
TOOLS := $(TESTED)/bin
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find crates -name Cargo.toml -o -name build.rs \
	-o -path '*/src/*' -type f -o -path '*/templates/*' -type f -o -path '*/tools/*' -type f) \
	$(shell find toolkit -type f)

.PHONY: install tested demo samples test test-heavy lint format bench clean
.NOTPARALLEL:

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml $(RUST_SOURCES) | $(BIN)/python
	@echo "Building hcclang; the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@

demo: install
	@$(BIN)/python examples/demo.py

RANKS ?= 2
samples: export PATH := $(CURDIR)/$(BIN):$(PATH)
samples: install
	$(BIN)/hcclang sdk --force build/cann
	bash -c 'source build/cann/set_env.sh && cmake -S samples/ascendc -B build/samples && cmake --build build/samples'
	while read -r name mode; do \
		$(BIN)/hcclang emulate -- build/samples/$$name tcp://127.0.0.1:29620 $(RANKS) $$mode || exit; \
	done < samples/ascendc/runs.txt
	cargo build --locked --quiet -p hcclang-samples
	target/debug/run_all $(RANKS)

$(TOOLS)/python:
	$(PYTHON) -m venv $(TESTED)

# PyO3 builds against this interpreter.
lint test: export PYO3_PYTHON := $(CURDIR)/$(TOOLS)/python
tested test: export SETUPTOOLS_RUST_CARGO_PROFILE := dev

tested: | $(TOOLS)/python
	rm -rf build/lib.*
	$(TOOLS)/python -m pip install --quiet '.[dev]'

lint: tested
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(TOOLS)/ruff format --check
	$(TOOLS)/ruff check
	$(TOOLS)/mypy
	$(TOOLS)/python -m mypy.stubtest hcclang._core

test: lint
	cargo test --locked --workspace --exclude hcclang-python --quiet
	$(TOOLS)/pytest -q --numprocesses 2 --dist loadfile

format: install
	cargo fmt --all
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

# The MPI installations to test and compare with. With micromamba, two are fetched from conda-forge.
MPI ?= $(if $(shell command -v micromamba),build/peers/openmpi build/peers/mpich)

build/peers/%:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge $*

.venv/torch: .venv/installed
	$(BIN)/python -m pip install --quiet 'torch>=2.7'
	@touch $@

test-heavy: .venv/torch $(MPI)
	cargo build --locked --quiet -p hcclang-samples
	MPI="$(MPI)" $(BIN)/pytest -q tests/heavy

bench: .venv/torch $(MPI)
	$(BIN)/python benchmarks/core_loop.py
	$(BIN)/python benchmarks/against_mpi.py $(MPI)
	$(BIN)/python benchmarks/across_hosts.py $(MPI)
	$(BIN)/python benchmarks/against_gloo.py
	$(BIN)/python benchmarks/send_recv.py
	$(BIN)/python benchmarks/contest.py
	$(BIN)/python benchmarks/plugins.py
	cargo bench --locked -p hcclang-kernels -p hcclang-topology -p hcclang-simulate
	$(BIN)/python benchmarks/steps.py
	-$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/limits.py
	$(BIN)/python benchmarks/synthesis.py

clean:
	rm -rf .venv build dist target python/*.egg-info python/hcclang/*.so
