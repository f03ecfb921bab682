import numpy as np

from edge_align import Tracker
from edge_align.benchmarks.turning import turn, yaw_errors
from edge_align.training.rendering.folder import Renderer


def test_a_rendered_turn_reaches_profile_and_is_scored_frame_by_frame(shared_data):
    frames = turn(Renderer(shared_data / "open", validation=True), 0)
    yaws = [each.labels.pose[0] for each in frames]
    assert yaws[0] == yaws[-1] == 0 and max(yaws) == 90 and abs(np.diff(yaws)).max() == 5
    assert yaw_errors(Tracker(), frames)[:5].max() < 8
