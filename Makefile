# Each target sets up what it needs in .venv. ARGS go to pytest: make bench ARGS="-k manhattan"

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# cython-lint looks for pycodestyle on the path, and the cross-compiling scripts for Python.
lint test-arm test-wine: export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-arm test-wine sanitize fuzz bench bench-avx2 reference lint build clean

demo: build
	$(BIN)/python examples/demo.py

test: build .venv/test.group
	$(BIN)/python -m pytest $(ARGS)

# The tests under AddressSanitizer and UBSan, with GCC on Linux.
sanitize: .venv/simkern.installed .venv/test.group
	PYTHON=$(BIN)/python .ci/sanitized -m pytest --capture=sys $(ARGS)

fuzz: .venv/simkern.installed .venv/test.group
	PYTHON=$(BIN)/python .ci/sanitized -m tests.fuzz $(ARGS)

bench: build .venv/bench.group
	$(BIN)/python -m pytest bench -q $(ARGS)

# Writes docs/reference.md from the docstrings.
reference: build
	$(BIN)/python docs/write_reference.py

# Against faiss, with both held to AVX2.
bench-avx2: build .venv/bench.group
	SIMKERN_ISA=avx2 $(BIN)/python -m pytest bench/test_avx2.py -q $(ARGS)

# Under QEMU; the script names the Debian packages that it needs.
test-arm: .venv/build.group
	.ci/test-arm $(ARGS)

# For Windows; likewise.
test-wine: .venv/build.group
	.ci/test-wine $(ARGS)

lint: .venv/simkern.installed .venv/lint.group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find simkern -name '*.pyx' -o -name '*.px[di]')
	$(BIN)/mypy

# Compiles, in place, only the modules whose sources have changed.
build: .venv/simkern.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

clean:
	rm -rf .venv build dist simkern.egg-info
	find simkern \( -name '*.so' -o -name '*.pyd' \) -delete

.venv/simkern.installed: .venv/build.group
	@echo "Compiling simkern, which takes a few minutes the first time"
	$(PIP) --no-build-isolation --editable '.[all]'
	@touch $@

.venv/%.group: pyproject.toml .venv/created
	$(PIP) --group $*
	@touch $@

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@
