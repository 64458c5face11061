# Each target creates its environment first. Set VENV to keep it elsewhere, and PYTHON to choose the interpreter.
VENV ?= .venv
PYTHON ?= $(shell scripts/find-python 3.14 || scripts/find-python 3.15)
BIN = $(VENV)/bin
PYTEST = OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4
INSTALL = $(if $(shell command -v uv),uv pip install --python $(@D),$(@D)/bin/python -m pip install) --quiet

REQUIREMENTS_train = --editable ".[train]"
REQUIREMENTS_dev = --editable ".[train,embed,dask]" --group dev
REQUIREMENTS_sdv = --editable ".[sdv,dask]" --group test
REQUIREMENTS_label-studio = "label-studio==1.23.*"
PANDAS_TESTS = cleaning data io training/test_parts.py test_formats.py test_schemas.py \
	training/test_crowdteacher.py::test_fit_is_accurate_with_sdv_synthesizer

.PHONY: demo test test-label-studio test-sdv test-wheel docs format

demo: $(VENV)/has-train
	$(BIN)/labelkit demo --out demo-output

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST)

# SDV needs pandas 2, so it has an environment of its own. It runs the tests that depend most on pandas.
test-sdv: BIN = $(VENV)-sdv/bin
test-sdv: $(VENV)-sdv/has-sdv
	$(BIN)/python -c "import sdv"
	$(PYTEST) $(addprefix tests/,$(PANDAS_TESTS)) $(addprefix --ignore=tests/io/,test_commit.py test_fuzz.py)

# The round trip through a real server, which is too large an install for CI.
test-label-studio: $(VENV)/has-dev $(VENV)-label-studio/has-label-studio
	LABEL_STUDIO=$(VENV)-label-studio/bin/label-studio $(BIN)/python -m pytest --quiet tests/label_studio

test-wheel:
	.ci/test-wheel 3.14
	.ci/test-wheel 3.15 git

docs: $(VENV)/has-dev
	$(BIN)/python scripts/write_command_reference.py
	$(BIN)/zensical build --clean --strict

format: $(VENV)/has-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# onnxruntime and pandas 2 have no build for Python 3.15.
$(VENV)/has-dev $(VENV)-sdv/has-sdv: REQUIRED_VERSION = 3.14

# An environment is recreated if another Python version made it.
$(VENV)/has-train $(VENV)/has-dev $(VENV)-sdv/has-sdv $(VENV)-label-studio/has-label-studio: pyproject.toml
	$(if $(findstring Python $(or $(REQUIRED_VERSION),3),$(shell $(or $(PYTHON),true) --version)),,\
		$(error This target needs Python $(or $(REQUIRED_VERSION),3.14 or later). Install it, for example with `uv python install 3.14`))
	$(PYTHON) -m venv $(if $(filter-out $(shell $(PYTHON) --version),$(shell $(@D)/bin/python --version 2>/dev/null)),--clear) $(@D)
	$(INSTALL) $(REQUIREMENTS_$(@F:has-%=%))
	touch $@
