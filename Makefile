PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: lab test test-live lint notebooks

lab: $(INSTALLED)
	$(BIN)/jupyter lab notebooks/01-tour.ipynb --ServerApp.root_dir=. $(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# Needs ollama, and installs PyTorch: see docs/development.md.
test-live: $(INSTALLED)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[train]'
	$(BIN)/pytest -m live -s $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Refreshes the outputs that are committed with the notebooks.
notebooks: $(INSTALLED)
	$(BIN)/jupyter nbconvert --execute --inplace --coalesce-streams --ExecutePreprocessor.timeout=900 \
		--ExecutePreprocessor.store_widget_state=False --ExecutePreprocessor.record_timing=False \
		$(or $(ARGS),notebooks/*.ipynb)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
