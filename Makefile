# Each target installs what it needs into $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
OLDEST_PYTHON ?= python3.10
# Name an environment that already holds a CPU build of the oldest torch, to spare the download of a CUDA build.
OLDEST ?= .venv-oldest
RUN = $(VENV)/bin/python
INSTALL = $(RUN) -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
TRY_INSTALL = PYTHONPATH=tests $(RUN) .ci/try_install.py
# Installs compile nothing, so Python must keep what it compiles: without that, each process starts 7 s later.
unexport PYTHONDONTWRITEBYTECODE
OLDEST_PIP = $(OLDEST)/bin/python -m pip --disable-pip-version-check

.PHONY: demo test lint examples chronos benchmarks wheel clean-install oldest
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-examples  ## make demo ARGS="--data path/to/folder"
	$(RUN) examples/demo.py $(ARGS)
	@echo "(tensorboard is in $(VENV)/bin)"

test: $(VENV)/has-dev  ## the library, and the code in the docs
	$(RUN) -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: $(VENV)/has-dev
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports --no-cache

examples: $(VENV)/has-dev $(VENV)/has-forecasting,recipes,benchmarks  ## the examples and recipes, and each benchmark in quick mode
	$(RUN) -m pytest --numprocesses 2 --dist worksteal tests/programs.py tests/benchmarks_quick.py tests/recipes/third_party.py

chronos: $(VENV)/has-chronos  ## the one example that downloads a model
	$(RUN) examples/chronos_forecast.py

benchmarks: $(VENV)/has-benchmarks  ## make benchmarks NAME=real ARGS="path/to/folder"
	$(RUN) -m benchmarks.$(or $(NAME),evidence) $(ARGS)

wheel: $(VENV)/has-dev  ## try a built wheel outside the checkout, on the dependencies in $(VENV)
	$(TRY_INSTALL) wheel --borrow-dependencies

clean-install: $(VENV)/has-dev  ## try a wheel and a git URL, each in a new environment
	$(TRY_INSTALL) wheel
	$(TRY_INSTALL) git

oldest: | $(OLDEST)/bin/python  ## the tests on the oldest versions that pyproject.toml allows, none of which an install upgrades
	sed -n '/setuptools/d; s/.*"\([a-z][a-z0-9-]*\)>=\([0-9.]*\)".*/\1==\2.*/p' pyproject.toml > $(OLDEST)/floors.txt
	echo 'setuptools<81' >> $(OLDEST)/floors.txt  # the oldest Lightning imports pkg_resources
	echo 'python-dateutil<3' >> $(OLDEST)/floors.txt  # pandas cannot read the zones of later ones
	$(OLDEST_PIP) install --quiet --constraint $(OLDEST)/floors.txt --editable '.[test]'
	$(OLDEST_PIP) list --exclude-editable > $(OLDEST)/before.txt
	$(OLDEST_PIP) install --quiet --editable '.[parquet]'
	$(OLDEST_PIP) list --exclude-editable | diff $(OLDEST)/before.txt -
	$(OLDEST)/bin/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

$(VENV)/has-%: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable '.[$*]'
	@touch $@

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(OLDEST)/bin/python:
	$(OLDEST_PYTHON) -m venv $(OLDEST)
