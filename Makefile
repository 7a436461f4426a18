PYTHON ?= python3
LABS ?= /var/tmp/skerry-labs
BIN := .venv/bin
READY := .venv/ready

# Tests start thousands of commands, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test check demo lab lab-down soak benchmarks

# One process imports everything first: some libraries write a cache at their first import, and a
# second worker can read it half written. Most tests wait for a job, so there are more workers
# than a small machine has cores.
test: $(READY)
	lab/install
	$(BIN)/pytest --collect-only --quiet --quiet --quiet
	$(BIN)/pytest --numprocesses 4 --dist loadgroup

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .demo/ready
	PATH="$(CURDIR)/.demo/venv/bin:$$PATH" sh examples/demo/demo.sh .demo

lab:
	APPTAINER=1 lab/slurm-up $(LABS)/slurm
	lab/kube-up $(LABS)/kube

lab-down:
	lab/down --purge $(LABS)/*

soak: $(READY)
	SKERRY_SOAK_JOBS=2000 $(BIN)/pytest --timeout 3600 --capture no tests/soak

benchmarks: $(READY)
	$(BIN)/python -m benchmarks $(SUITES)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.demo/ready: pyproject.toml
	$(PYTHON) -m venv .demo/venv
	.demo/venv/bin/pip install --quiet --editable .
	touch $@
