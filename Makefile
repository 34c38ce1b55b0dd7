# Each target installs what it needs into $(VENV), at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python
INSTALL = $(RUN) -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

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

examples: $(VENV)/has-dev $(VENV)/has-forecasting $(VENV)/has-benchmarks  ## the examples, and each benchmark in quick mode
	$(RUN) -m pytest --numprocesses 2 --dist worksteal tests/programs.py

chronos: $(VENV)/has-chronos  ## the one example that downloads a model
	$(RUN) examples/chronos_forecast.py

benchmarks: $(VENV)/has-benchmarks  ## make benchmarks NAME=real ARGS="path/to/folder"
	$(RUN) -m benchmarks.$(or $(NAME),real) $(ARGS)

wheel: $(VENV)/has-dev  ## try a built wheel outside the checkout, on the dependencies in $(VENV)
	$(RUN) .ci/try_install.py wheel --borrow-dependencies

clean-install: $(VENV)/has-dev  ## try a wheel and a git URL, each in a new environment
	$(RUN) .ci/try_install.py wheel
	$(RUN) .ci/try_install.py git

oldest:  ## the tests, on the oldest versions that pyproject.toml allows
	$(PYTHON) -m venv .venv-oldest
	sed -n '/setuptools/d; s/.*"\([a-z][a-z-]*\)>=\([0-9.]*\)".*/\1==\2/p' pyproject.toml > .venv-oldest/floors.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/floors.txt --editable '.[dev]'
	.venv-oldest/bin/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

$(VENV)/has-%: pyproject.toml constraints.txt | $(RUN)
	$(INSTALL) --editable '.[$*]'
	@touch $@

$(RUN):
	$(PYTHON) -m venv $(VENV)
