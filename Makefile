PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup dev-setup demo test lint models clean

setup: .venv/installed
dev-setup: .venv/installed-dev

# scikit-image has the demo's second portrait.
.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable . scikit-image
	touch $@

.venv/installed-dev: .venv/installed constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# IMAGES reaches the shell through the environment, so that its name stays text.
demo: override IMAGES := $(value IMAGES)
export IMAGES
demo: setup
	@test -n "$$IMAGES" || $(BIN)/python -m edge_align.data.simulated_camera demo/simulated-camera
	$(BIN)/edge-align distill --out demo/adapted.eam -- "$${IMAGES:-demo/simulated-camera}"

test: dev-setup
	$(BIN)/pytest $(PYTEST_FLAGS)

# mypy needs converters/ and benchmarks/ where they install, inside the package.
lint: dev-setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree
	cp -r edge_align build/tree/ && cp -r converters benchmarks build/tree/edge_align/
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p edge_align

# The bundled models, from the face data and the teacher's trained weights; see docs/models.md.
models: setup
	$(BIN)/python -m edge_align.converters.dan edge_align/models/dan.eam $(WEIGHTS)/dan.*.safetensors
	rm -rf build/wild
	$(BIN)/python -m edge_align.converters.npz_labels $(DATA)/wild-labels.npz $(DATA)/wild build/wild
	$(BIN)/edge-align train ert $(foreach repeat,1 2 3 4,$(DATA)/300w/train) build/wild --effort 40 --name ert \
	    --credit "2,012 faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points" \
	    --credit "7,813 model-labelled faces from Faces in the Wild (Berg et al.)" --out edge_align/models/ert.eam

clean:
	rm -rf .venv build *.egg-info
