import numpy as np
import pytest

import edge_align
from edge_align.converters.c_library import export_c
from edge_align.converters.toolchain import find_toolchain


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    folders = {}

    def export(target, model="dsn-slim"):
        if (target, model) not in folders:
            folders[target, model] = tmp_path_factory.mktemp(target)
            export_c(model, find_toolchain(target), folders[target, model])
        return folders[target, model]

    return export


@pytest.fixture(scope="session")
def frames(stage):
    """Twenty grey frames of two moving faces."""
    return np.array([stage((200 + 200j + 4 * step, 120, 0), (480 + 300j, 90, step)) for step in range(20)])


@pytest.fixture(scope="session")
def tracked():
    """Every number of every face that Python tracks at 30 frames a second, as one row a face."""

    def track(frames, **settings):
        tracker = edge_align.Tracker(**settings)
        faces = [(at, face) for at, frame in enumerate(frames) for face in tracker.update(frame, at * 0.033333)]
        assert len({face.id for _, face in faces}) == 2
        rows = (
            (at, face.id, face.confidence, face.box, face.pose, face.closure, face.openness, face.gaze, face.irises,
             face.visibility, face.points)
            for at, face in faces
        )  # fmt: skip
        return np.array([np.concatenate([np.ravel(each) for each in row]) for row in rows], np.float32)

    return track
