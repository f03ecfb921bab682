from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from edge_align import Detector
from edge_align.converters.network_file import DETECTOR_TAGS, read_detector, write_detector
from edge_align.kernels.layout import REFINEMENT_FACE_SIZE, REFINEMENT_SIDE, Tag
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import describe_image
from edge_align.training.detector.networks import DetectorNetwork
from edge_align.training.detector.samples import tone_curve
from edge_align.training.networks.architectures import proposal_architecture, refinement_architecture
from edge_align.training.networks.deployed import cell_features


def test_the_kernels_compute_the_stages_that_pytorch_trained(face):
    torch.manual_seed(0)
    networks = [DetectorNetwork(each(0.5)) for each in (proposal_architecture, refinement_architecture)]
    crops, bundled = [], open_file("detector")
    for network in networks:
        torch.nn.init.normal_(network.head.weight)
        side = network.architecture.side
        crops.append(np.float32([face.image[at : at + side, at : at + side] for at in range(60, 160, 5)]))
    stages = [network.fold(pixels) for network, pixels in zip(networks, crops, strict=True)]
    file = ModelFile(write_detector(stages, bundled.card), bundled.library)
    for tag, network, stage, pixels in zip(DETECTOR_TAGS, networks, stages, crops, strict=True):
        expected = network.predict(pixels)
        assert abs(cell_features(file, tag, pixels) @ stage.head - expected).mean() < 0.03 * expected.std()


def test_the_trainers_tone_curve_is_the_kernels(face):
    bundled = open_file("detector")
    proposal, refinement = read_detector(bundled)
    # With no box regression, a detection's score is that of the crop at its own box.
    refinement = replace(refinement, head=refinement.head * (1, 0, 0, 0))
    file = ModelFile(write_detector([proposal, refinement], bundled.card), bundled.library)
    differences = []
    for shadow in range(4, 20, 2):  # Over half of the face, where the curve matters most.
        image = face.image // np.where(np.arange(face.image.shape[1]) < 155, shadow, 1).astype(np.uint8)
        (left, top, size, _), score = max(Detector(file).detect(image, strictness=-2), key=lambda each: each.score)
        centre, reach = complex(left + size / 2, top + size / 2), size * REFINEMENT_SIDE / REFINEMENT_FACE_SIZE / 2
        crop = crop_by_kernel(file.library, describe_image(image, None), centre, complex(reach), REFINEMENT_SIDE)[None]
        features = cell_features(file, Tag.REFINEMENT_NETWORK, np.concatenate([tone_curve(crop), crop]))
        differences.append(features[:, 0] @ refinement.head[:, 0] - logit(score))
    curved, plain = np.abs(differences).mean(0)
    assert curved < 0.15 and plain > 5 * curved
