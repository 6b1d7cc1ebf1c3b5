VENV ?= .venv
PYTHON ?= python$(file < .python-version)
BIN := $(abspath $(VENV))/bin
HSIRGB := $(BIN)/hsirgb
WORK := build/demo-models

.PHONY: demo install test lint demo-models

demo: install
	$(HSIRGB) demo $(ARGS)

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable '.[dev]'
	$(BIN)/python -m compileall -q hsirgb
	touch $@

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Commissions a simulated cell with the ordinary commands, and ships what they make.
demo-models: install
	rm -rf $(WORK) && mkdir -p $(WORK)
	cd $(WORK) && $(HSIRGB) init site --plant demo \
	&& $(HSIRGB) simulate site --scene board --out board \
	&& $(HSIRGB) simulate site --scene samples --seconds 40 --seed 1 --out samples \
	&& $(HSIRGB) simulate site --seconds 150 --seed 2 --out photos \
	&& $(HSIRGB) simulate site --seconds 120 --seed 3 --out review \
	&& $(HSIRGB) calibrate site board \
	&& $(HSIRGB) train hsi site samples --labels samples/truth/labels.hdr \
	&& $(HSIRGB) train rgb site photos/truth/coco.json --minutes 5 \
	&& $(HSIRGB) train fusion site review --objects review/truth/objects.csv
	cp $(WORK)/site/calibration.json $(WORK)/site/*.safetensors hsirgb/commissioning/demo_site/
	rm -rf $(WORK)
