PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled. With this set, every measuring process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

# malloc keeps what is freed, in huge pages. Otherwise each large tensor costs thousands of page faults.
MALLOC := glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=0x20000000:glibc.malloc.trim_threshold=0x40000000
PYTEST_ON_CPUS := GLIBC_TUNABLES=$(MALLOC) $(BIN)/pytest --numprocesses 2 --dist loadscope --no-loadscope-reorder

.PHONY: run test test-fast lint install lock

run: .venv/.worker
	$(BIN)/warpwatch up $(ARGS)

test: .venv/.dev .venv/.triton-3.9.0
	$(PYTEST_ON_CPUS) -m "not gpu" $(ARGS)
	$(BIN)/pytest -m gpu $(ARGS)

test-fast: .venv/.dev
	$(PYTEST_ON_CPUS) -m "not gpu and not slow" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.worker

# Versions that are locked already stay, unless ARGS is --upgrade.
lock:
	$(BIN)/uv pip compile pyproject.toml --all-extras --python-version 3.11 --python-platform x86_64-manylinux_2_28 \
		--quiet --no-header --no-annotate --output-file constraints.txt $(ARGS)

.venv/.worker: pyproject.toml constraints.txt scripts/install
	PYTHON="$(PYTHON)" scripts/install worker
	@# A job may not write here, so it would compile torch anew in every process.
	$(BIN)/python -m compileall -qq -j0 .venv/lib/*/site-packages/torch .venv/lib/*/site-packages/triton .venv/lib/*/site-packages/sympy || true
	touch $@

.venv/.dev: pyproject.toml constraints.txt scripts/install
	PYTHON="$(PYTHON)" scripts/install worker,mcp,dev
	touch .venv/.worker $@

# The two-CTA kernels need a later Triton than torch's own.
.venv/.triton-%: | .venv/.dev
	$(BIN)/python -m pip install --disable-pip-version-check --no-compile --quiet --no-deps --upgrade --target .venv/triton-$* triton==$*
	touch $@
