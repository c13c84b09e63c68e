PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint configs gpu-check

demo: $(READY)
	$(BIN)/goodtg --config_path configs/GCN/GOODCBAS/color/concept/CIA_LRA.yaml --generate --exp_round 1

test: $(READY)
	$(BIN)/python -m pytest -q -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu-check: $(READY)
	$(BIN)/python tools/gpu_check.py $(ARGS)

configs: $(READY)
	$(BIN)/python tools/config_table.py

$(READY): .python-version setup.cfg setup.py tools/make_environment.py
	$(PYTHON) tools/make_environment.py
	touch $@
