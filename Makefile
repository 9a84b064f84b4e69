DEFAULT_PYTHON := python$(shell cat .python-version)
# Run the interpreter to detect it: a pyenv shim can be on PATH for a version that is not available.
PYTHON ?= $(shell $(DEFAULT_PYTHON) -c '' 2>/dev/null && echo $(DEFAULT_PYTHON) || echo python3)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: all nata2014 setup test test-quick test-slurm lint bench calibration schema lock clean

all: $(READY)
	$(BIN)/pcaflow run config.yaml

nata2014: $(READY)
	$(BIN)/pcaflow run config.yaml --name nata2014 --name nata2014_published --name nata2014_ranks

setup: $(READY)

$(READY): envs/requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; (3, 14) <= sys.version_info < (3, 16) or sys.exit("The locked libraries need Python 3.14 or 3.15, and $(PYTHON) is %d.%d. Name another one: make PYTHON=python3.14" % sys.version_info[:2])'
	@# Without --clear, venv keeps an existing environment's links to another Python version.
	[ "$$($(BIN)/python --version 2>/dev/null)" = "$$($(PYTHON) --version)" ] || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet --require-hashes --requirement envs/requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q src scripts
	touch $@

test: $(READY)
	$(BIN)/pytest --numprocesses auto --dist loadgroup

test-quick: $(READY)
	$(BIN)/pytest --numprocesses auto --quiet tests/numerics tests/table tests/readers tests/inference tests/preprocessing tests/test_layout.py

# Needs root and Slurm; see tests/cluster/with-slurm.sh.
test-slurm: $(READY)
	tests/cluster/with-slurm.sh $(BIN)/pytest tests/cluster

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

# For example: make calibration ARGS="parallel_analysis --method clr --replicates 200"
calibration: $(READY)
	$(BIN)/python -m calibration $(ARGS)

# Run after changing a model in src/pcaflow/settings/. A test checks that the file is current.
schema: $(READY)
	$(BIN)/python -c 'from pcaflow.settings.config import generate_json_schema; print(generate_json_schema(), end="")' \
		> workflow/schemas/config.schema.json

# Needs uv. Afterwards bring the pins in envs/pcaflow.yaml into line; a test compares them.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.14 --upgrade \
		--generate-hashes --no-header --no-annotate --quiet --output-file envs/requirements.lock

clean:
	rm -rf results .snakemake
