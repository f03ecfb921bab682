import numpy as np
import pytest

from edge_align.benchmarks.ncnn_model import to_ncnn
from edge_align.benchmarks.python_runner import open_ncnn
from edge_align.converters.graph_export import to_graph
from edge_align.converters.network_file import read_network
from edge_align.runtime.tflite_backend import TfliteGraph


@pytest.fixture
def ncnn():
    return pytest.importorskip("ncnn", reason="needs `pip install --no-deps ncnn`")


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 0.01), (True, 0.15)])
def test_ncnn_computes_what_tflite_does(ncnn, slim, face, tmp_path, int8, tolerance):
    (tmp_path / "model").write_bytes(to_ncnn(read_network(slim.file), int8))
    graph, crop = TfliteGraph(to_graph(slim.file, "tflite", int8=False)), face.image[40:232:3, 60:252:3].astype("f4")
    expected, standardised = graph.run(crop)[0][0], np.ascontiguousarray(graph.network_input(crop)[..., 0])
    subject = open_ncnn(str(tmp_path / "model"))
    found = np.array(subject.call(ncnn.Mat(standardised))).transpose(1, 2, 0)
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


def test_bench_measures_it_in_both_precisions(ncnn, cli):
    (run,) = cli("bench", "dsn-slim", "ert", "--ncnn", "--no-dlib", "--no-mediapipe", "--limit", "1", "--json").json[
        "runs"
    ]
    measured = [(row["model"], row["interface"]) for row in run["rows"] if "ncnn" in row["interface"]]
    assert measured == [("dsn-slim", f"ncnn {precision}, one pass alone") for precision in ("int8", "float")]
