from edge_align.benchmarks import frontier, suite
from edge_align.benchmarks.job import MEDIAPIPE_NAME
from edge_align.benchmarks.subjects import STUDENTS
from edge_align.data.images import read_image
from edge_align.kernels.layout import PixelFormat


def test_the_suite_times_every_pixel_format_and_frame_size():
    formats, sizes = list(suite.pixel_formats(1)), list(suite.frame_sizes(1))
    assert {each.given for each in formats} == {each.name.lower() for each in PixelFormat}
    assert len({each.given for each in sizes}) == len(suite.FRAME_SIZES)
    assert all(each.seconds > 0 for each in formats + sizes)


def test_the_frontier_is_drawn_with_a_peer_that_no_board_runs(tmp_path):
    points = {name: frontier.Point(6 - rank / 2, 10**rank, 1e5 * rank) for rank, name in enumerate(STUDENTS, 1)}
    frontier.draw("a processor", points | {MEDIAPIPE_NAME: frontier.Point(4, 900, None)}, tmp_path / "plot.png")
    assert read_image(tmp_path / "plot.png").std() > 5
