PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SDSEARCH := $(BIN)/sdsearch
PAPER := results/paper
IN_PAPER := cd $(PAPER) && $(abspath $(SDSEARCH))
PAPER_LIKELIHOOD := --mc-stat poisson --set systematics.III.modifier=normsys --set signal.mc_errors=shared
PAPER_TOYS := --scan 20 --toys 100000 --toys-b 50000 --no-store --no-plots

.PHONY: run test lint paper figures bench clean

run: $(VENV)/.run  ## Build the example's workspaces, and print and plot one limit.
	$(SDSEARCH) build-workspaces
	$(SDSEARCH) limits --mass 1000

test: $(VENV)/.test  ## Run the tests.
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/.test  ## Check style, types and the import layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

paper: $(VENV)/.run  ## Redo the whole study at the paper's toy counts, with its figures.
	mkdir -p $(PAPER)
	$(IN_PAPER) build-workspaces $(PAPER_LIKELIHOOD)
	$(IN_PAPER) build-workspaces $(PAPER_LIKELIHOOD) --output-dir uniform/workspaces --uniform IV
	$(IN_PAPER) limits $(PAPER_TOYS) --output-dir .
	$(IN_PAPER) limits $(PAPER_TOYS) --workspace-dir uniform/workspaces --output-dir uniform
	$(IN_PAPER) p0 --toys 200000 --no-store --no-plots --output-dir .
	$(IN_PAPER) bayes --toys 12500 --no-store --no-plots --output-dir .
	$(IN_PAPER) fit --mass 1000 --no-store --no-plots --output-dir .
	$(IN_PAPER) plot --mass 1000 --output-dir . --compare uniform --compare-label "Uniform Source IV"
	$(BIN)/python examples/paper_claims.py $(PAPER)

figures:  ## Copy the figures of the last `make paper` into the docs.
	for figure in docs/figures/*.png; do cp $(PAPER)/plots/$$(basename $$figure) $$figure; done

bench: $(VENV)/.bench  ## Measure beside the peers. BENCH="toys bayes" picks some benchmarks.
	$(BIN)/python -m benchmarks $(BENCH)

clean:  ## Remove the environment and the caches. Results stay.
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@ $(VENV)/.run

$(VENV)/.bench: benchmarks/requirements.txt $(VENV)/.test
	$(BIN)/pip install --quiet --requirement $<
	touch $@
