PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup dev-setup demo test test-slow lint models clean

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

# Two workers with one math thread each, as waiting threads would spin against the other worker.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
test: dev-setup
	$(PYTEST) -m "not slow" $(PYTEST_FLAGS)

test-slow: dev-setup
	$(PYTEST) -m slow $(PYTEST_FLAGS)

# mypy needs converters/ and benchmarks/ where they install, inside the package.
lint: dev-setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree
	cp -r edge_align build/tree/ && cp -r converters benchmarks build/tree/edge_align/
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p edge_align

# The bundled models' recipes, from the face data and the teacher's first weights; see docs/models.md.
TRAIN := $(BIN)/edge-align train
FACES := $(foreach repeat,1 2 3,$(DATA)/300w/train) build/wild
CREDIT := --credit "2,012 faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points" \
    --credit "7,813 model-labelled faces from Faces in the Wild (Berg et al.)"
PITCH := build/pitch --credit "600 model-labelled tilted heads from Faces in the Wild and Pointing'04"
AFLW := $(DATA)/aflw/train \
    --credit "11,666 faces of AFLW (Koestinger et al.) as cropped by Zhu et al., with MERL-RAV's points (Kumar, Marks et al.)"
COMPLETE := build/aflw-complete \
    --credit "4,360 faces of AFLW (Koestinger et al.) as cropped by Zhu et al., with MERL-RAV's points (Kumar, Marks et al.)"
RENDERS := --credit "Renders of official portraits (US Government Publishing Office; Fonte: TSE, CC BY) on ICT-FaceKit's head (USC ICT, MIT), before Flickr scenes (CC BY 2.0)"
EYES_CREDIT := --credit "2,012 faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points" \
    --credit "5,600 official portraits (US Government Publishing Office; Fonte: TSE, CC BY), model-labelled by MediaPipe"
models: dev-setup
	rm -rf build/wild build/aflw-complete build/renders build/eye-renders build/scenes build/models
	$(BIN)/python -m edge_align.converters.npz_labels $(DATA)/wild-labels.npz $(DATA)/wild build/wild
	$(BIN)/python -m edge_align.converters.complete_faces $(DATA)/aflw/train build/aflw-complete
	$(foreach name,pitch lowlight shadow,$(BIN)/edge-align label $(DATA)/domains/$(name)/unlabelled --out build/$(name) &&) true
	$(BIN)/python -m edge_align.training.rendering $(DATA)/open build/renders --count 8000 --seed 1
	mkdir build/scenes && cp $(DATA)/open/scenes/*.jpg build/scenes && echo image,left,top,width,height > build/scenes/faces.csv
	$(TRAIN) ert $(DATA)/300w/train $(FACES) $(CREDIT) $(COMPLETE) --effort 40 --name ert --out build/models/ert.eam
	$(TRAIN) lbf $(DATA)/300w/train $(FACES) $(CREDIT) $(COMPLETE) --effort 40 --name lbf --out build/models/lbf.eam
	$(TRAIN) dsn-slim $(foreach repeat,1 2 3 4,$(FACES) build/pitch build/pitch) $(CREDIT) $(PITCH) $(DATA)/aflw/train $(AFLW) \
	    build/renders $(RENDERS) --effort 15 --name dsn-slim --out build/models/dsn-slim.eam
	$(TRAIN) dsn-nano $(foreach repeat,1 2 3 4,$(FACES) build/pitch) $(CREDIT) $(PITCH) $(AFLW) \
	    build/renders $(RENDERS) --effort 14 --rate 0.006 --name dsn-nano --out build/models/dsn-nano.eam
	$(TRAIN) dsn-trees $(foreach repeat,1 2 3,$(DATA)/300w/train) $(FACES) $(CREDIT) $(PITCH) $(AFLW) --effort 12 \
	    --start build/models/dsn-slim.eam --name dsn-trees --out build/models/dsn-trees.eam
	$(TRAIN) dsn-medium $(FACES) $(CREDIT) $(PITCH) --effort 2 --name dsn-medium --out build/models/dsn-medium.eam
	$(TRAIN) dan $(DATA)/300w/train $(FACES) $(CREDIT) $(PITCH) --effort 0.88 --rate 0.0015 --name dan \
	    --initialiser build/models/dsn-slim.eam \
	    $(foreach stage,first second,--start $(WEIGHTS)/dan.$(stage).safetensors) --freeze first --freeze feature_image \
	    $(foreach layer,0 1 3 4,--freeze second.body.$(layer)) --out build/models/dan.eam
	$(TRAIN) detector $(DATA)/frames/train build/scenes $(DATA)/300w/train build/wild $(DATA)/aflw/train build/renders \
	    build/lowlight build/pitch build/pitch $(foreach repeat,1 2 3 4,build/shadow) --effort 4 --name detector --out build/models/detector.eam
	$(BIN)/python -m edge_align.training.rendering $(DATA)/open build/eye-renders --count 6000 --seed 2 --yaw 65 --size 130
	$(TRAIN) eyes $(foreach repeat,1 2 3,$(DATA)/300w/train) $(DATA)/open/portraits $(EYES_CREDIT) $(AFLW) \
	    build/eye-renders $(RENDERS) --effort 6 --name eyes --out build/models/eyes.eam

clean:
	rm -rf .venv build *.egg-info
