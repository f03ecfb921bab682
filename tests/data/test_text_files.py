import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge_align import EdgeAlignError
from edge_align.data.boxes import parse_boxes, read_boxes
from edge_align.data.pts import format_pts, parse_pts, read_pts

PTS = "version: 1\nn_points:  3\n{\n1.5 2.5\n11 21\n31.25 5\n}\n"
BARE = "1.5 2.5\n11 21\n31.25 5\n"
CSV = "image,left,top,width,height,source\na b.jpg,1.5,2,30,40,drawn\n"


@given(arrays(np.float32, st.tuples(st.integers(1, 80), st.just(2)), elements=st.floats(-500, 4000, width=32)))
def test_points_survive_writing_and_reading(points):
    points = np.vstack([points, points[0] + 2])
    np.testing.assert_allclose(parse_pts(format_pts(points), "x"), points, atol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        PTS,
        "\ufeff" + PTS.replace("\n", "\r\n"),
        PTS.replace("\n", "\r"),
        PTS.replace("\n", " \n\n").upper(),
        "My first face\n" + PTS.rstrip(),
        *(PTS.replace(" ", separator) for separator in ("\t", ",", ", ", ";")),
        PTS.replace(".", ","),
        PTS[PTS.index("{") :],
        PTS.replace("{\n", "").replace("}\n", ""),
        *(head + BARE for head in ("", "\ufeff", "3\n", "x y\n", "# Face 1\n\n")),
        BARE.replace(" ", ",").replace("\n", ",\r\n"),
    ],
)
def test_pts_as_people_save_it(tmp_path, text):
    (tmp_path / "a.pts").write_bytes(text.encode())
    assert read_pts(tmp_path / "a.pts").tolist() == [[0.5, 1.5], [10, 20], [30.25, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PTS.replace("11 21\n", "").encode(), "has 2 points, but its header says 3"),
        (PTS.replace("11 21", "11 twenty").encode(), "line 5"),
        (PTS.replace("11 21", "11 nan").encode(), "NaN"),
        (PTS[:-4].encode(), "cut short|line 6"),
        ((PTS + PTS).encode(), "more than one face"),
        (PTS.encode("utf-16"), "UTF-8"),
        (b"", "not a .pts"),
        (f"4\n{BARE}".encode(), "has 3 points, but its header says 4"),
        (f"7 8 9\n{BARE}".encode(), "line 1"),
        (b" " * (2 << 20), "limit"),
    ],
    ids=range(10),
)
def test_a_bad_pts_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "a.pts").write_bytes(content)
    with pytest.raises(EdgeAlignError, match=rf"a\.pts.*({cause})"):
        read_pts(tmp_path / "a.pts")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace("1.5", "1,5"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        "Faces, night shift\n\n" + CSV.replace("\n", "\n,,,,\n"),
        "sep=;\n" + CSV.replace(",", ";"),
        'H,W,Y,X,FileName\n"40","30","2","1.5","a b.jpg"',
    ],
)
def test_boxes_as_people_save_them(tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    (row,) = read_boxes(tmp_path / "boxes.csv")
    assert (row.image, row.box((99, 99)).tolist()) == ("a b.jpg", [1.5, 2, 30, 40])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("nan,2,30,40", "finite"),
        ("1,2,30", "finite"),
        ("1,2,0,40", "wide"),
        ("500,2,30,40", "off the"),
        ('"1,200",2,30,40', "thousands"),
    ],
)
def test_a_bad_box_names_its_line(fields, cause):
    (row,) = parse_boxes(f"image,left,top,width,height\n\na.jpg,{fields}", "boxes.csv")
    with pytest.raises(EdgeAlignError, match=rf"boxes\.csv, line 3.*{cause}"):
        row.box((99, 99))


def test_a_point_that_may_group_thousands_is_not_guessed_at():
    def left(row):
        return parse_boxes(f"image;left;top;width;height\na.jpg;{row}", "boxes.csv")[0].box((9999, 9999))[0]

    assert (left("1.072;2.5;30;40"), left("1\u00a0072;2,5;30;40")) == (1.072, 1072)
    with pytest.raises(EdgeAlignError, match=r"line 2.*1\.072.*thousands"):
        left("1.072;2,5;30;40")


def test_boxes_without_a_header_are_not_guessed_at():
    with pytest.raises(EdgeAlignError, match="no header"):
        parse_boxes("a.jpg,1,2,3,4", "boxes.csv")


@given(st.sampled_from([PTS, BARE, CSV]), st.integers(0, 70), st.integers(0, 5), st.text(max_size=6))
def test_edited_text_is_read_or_refused_in_one_line(text, at, removed, inserted):
    edited = text[:at] + inserted + text[at + removed :]
    try:
        numbers = [parse_pts(edited, "x")] if text != CSV else [row.box((99, 99)) for row in parse_boxes(edited, "x")]
    except EdgeAlignError as error:
        assert str(error).startswith("x")
    else:
        assert all(np.isfinite(each).all() for each in numbers)


def test_a_pictures_size_is_not_taken_for_its_boxs():
    with pytest.raises(EdgeAlignError, match="both width and w"):
        parse_boxes("file_name,width,height,x,y,w,h\na.jpg,320,240,70,60,100,110", "boxes.csv")
