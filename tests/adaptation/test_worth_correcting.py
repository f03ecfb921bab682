import numpy as np

from edge_align.adaptation.worth_correcting import Candidate, Suggestion, worth_correcting
from edge_align.data.pts import format_pts, read_pts


def scenes(uncertainties, copies, own=()):
    """Candidates that are near copies of a few scenes."""
    random = np.random.default_rng(0)
    for scene, uncertainty in enumerate(uncertainties):
        look = random.normal(size=64)
        for _ in range(copies):
            suggestion = Suggestion(str(scene), "", [], uncertainty + random.uniform(0, 0.1))
            yield Candidate(suggestion, look + random.normal(0, 0.05, 64))
        if scene in own:
            yield Candidate(None, look)


def test_uncertain_faces_are_chosen_but_not_their_near_copies():
    chosen = [int(each.picture) for each in worth_correcting(list(scenes([*range(39), 500], 25)))]
    assert chosen[0] == 39 and len(set(chosen)) == 20 and min(chosen) >= 15


def test_a_face_like_one_that_is_corrected_is_passed_over():
    assert {each.picture for each in worth_correcting(list(scenes([1, 2, 3, 4], 5, own=[3])), 2)} == {"1", "2"}


def test_label_names_only_the_teachers_faces(make_pictures, cli, tmp_path):
    command = ("label", make_pictures(tmp_path / "pictures", 3), "--out", "labels", "--teacher", "ert")
    first, *others = (each["label"] for each in cli(*command, "--json").json["worth_correcting"])
    (tmp_path / first).write_text(format_pts(read_pts(tmp_path / first) + 2))
    printed = cli(*command).out
    assert len(others) == 2 and first not in printed and all(each in printed for each in others)
