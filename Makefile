PYTHON ?= python3
CONFIG ?= configs/quick.toml
OUT ?= results/$(basename $(notdir $(CONFIG)))
ARGS ?=
PARTS ?= 10
SBATCH_ARGS ?=
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
# pip would compile on one core, and the libraries' own tests too. A file that does not compile is none that we import.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib || true
EXPERIMENTS := coarse chains markov composition criteria axioms incoherence extension perfect missing-data sampling discovery examples

.DEFAULT_GOAL := help
.PHONY: help install run test test-browser test-cluster lint docs bench reproduce census structures slurm array clean $(EXPERIMENTS)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' Makefile
	@for name in $(EXPERIMENTS); do printf '  make %-13s %s\n' $$name "$$(sed -n '1s/^# //p' configs/$$name.toml)"; done

install: .venv/.base ## Build .venv with the command .venv/bin/pipeline

.venv/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/.with-%: .venv/.base
	$(INSTALL) '.[$*]'
	@$(COMPILE)
	@touch $@

run: install ## Run CONFIG= (configs/quick.toml) into OUT=; more options go in ARGS=
	$(BIN)/pipeline run "$(CONFIG)" --out "$(OUT)" $(ARGS)

$(EXPERIMENTS): install
	$(BIN)/pipeline run configs/$@.toml --out results/$@ $(ARGS)

census: install ## Count the independence structures of all DAGs on up to six nodes
	$(BIN)/pipeline run configs/census.toml --out results/census $(ARGS)
	$(BIN)/pipeline query results/census \
	  'SELECT nodes, count(*) AS dags, count(DISTINCT signature_independent) AS structures FROM census.models GROUP BY 1 ORDER BY 1'

structures: install ## Find and prove which structures on four variables each relation allows
	$(BIN)/pipeline run configs/structures.toml --out results/structures $(ARGS)
	$(BIN)/pipeline search results/structures
	$(BIN)/pipeline bounds

reproduce: census structures $(EXPERIMENTS) ## Run the two censuses and every experiment below

slurm: .venv/.with-cluster ## Run configs/slurm.toml on your Slurm cluster
	$(BIN)/pipeline run configs/slurm.toml --out results/slurm $(ARGS)

array: install ## Submit CONFIG= as a Slurm job array of PARTS= (10) parts, and then its report
	job=$$(PIPELINE=$(BIN)/pipeline sbatch --parsable --array=1-$(PARTS) $(SBATCH_ARGS) \
	  configs/array.sh $(PARTS) "$(CONFIG)" --out "$(OUT)" $(ARGS)) && \
	PIPELINE=$(BIN)/pipeline sbatch --dependency=afterany:$$(echo "$$job" | tail -n 1 | cut -d ';' -f 1) $(SBATCH_ARGS) \
	  configs/array.sh $(PARTS) "$(CONFIG)" --out "$(OUT)" $(ARGS)

test: .venv/.with-test ## Run the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-browser: .venv/.with-test ## Open a report in Chromium
	$(BIN)/pytest -m browser $(ARGS)

test-cluster: .venv/.with-test-cluster ## Run on a real one-node Slurm and an S3 server (as root)
	tests/with-slurm $(BIN)/pytest -m cluster $(ARGS)

lint: .venv/.with-lint ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.with-test ## Generate docs/api.md and docs/studies.md
	$(BIN)/python -m tools.api_reference
	$(BIN)/pipeline studies > docs/studies.md

# PSITIP is under the GPL, and declares large dependencies that it does not need. Only the benchmarks see this directory.
.venv/bench-peers: | .venv/.base
	$(BIN)/pip install --quiet --no-deps --target $@ \
	  psitip==1.1.7 ortools==9.15.6755 absl-py==2.5.1 immutabledict==4.3.1 protobuf==6.33.6

bench: .venv/.with-bench .venv/bench-peers ## Time the product beside its peers
	PYTHONPATH=.venv/bench-peers $(BIN)/python -m benchmarks $(ARGS)

clean: ## Remove .venv and the tools' caches, but no results
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
