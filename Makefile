PYTHON ?= python3
BIN := .venv/bin
# The first holds what the notebooks need. The second adds the linters, the test tools and the extras.
LAB := .venv/.installed
DEV := .venv/.installed-dev

.PHONY: lab test test-live lint notebooks

lab: $(LAB)
	$(BIN)/jupyter lab notebooks/01-tour.ipynb --ServerApp.root_dir=. $(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

test: $(DEV)
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Needs ollama, and installs PyTorch: see docs/development.md.
test-live: $(DEV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[train]'
	$(BIN)/pytest -m live -s $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Refreshes the outputs that are committed with the notebooks.
notebooks: $(LAB)
	$(BIN)/jupyter nbconvert --execute --inplace --coalesce-streams --ExecutePreprocessor.timeout=900 \
		--ExecutePreprocessor.store_widget_state=False --ExecutePreprocessor.record_timing=False \
		$(or $(ARGS),notebooks/*.ipynb)

$(LAB) $(DEV): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.$(if $(filter $(DEV),$@),[dev])'
	touch $@
