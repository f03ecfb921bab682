import numpy as np
import pytest

from edge_align.benchmarks.faces import Sample, labelled
from edge_align.benchmarks.sensors import SENSORS, through, write_folder


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_sensor_changes_the_pixels_and_keeps_the_labels(face, slim, tmp_path, sensor):
    plain = Sample(face.image, np.array(face.box), slim.align(face.image, face.box))
    write_folder(through(sensor, [plain] * 3), 1, tmp_path)
    (seen,) = labelled(tmp_path)
    np.testing.assert_allclose(seen.points, plain.points, atol=0.01)
    assert np.corrcoef(seen.image.ravel(), plain.image.ravel())[0, 1] < 0.7 and seen.image.std() > 10
