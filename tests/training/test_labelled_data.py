import edge_align
from edge_align.data.faces import Tally
from edge_align.data.images import read_image
from edge_align.data.pts import format_pts
from edge_align.data.terms import TERMS_300W, TERMS_AFLW
from edge_align.training.labelled_data import LabelledData


def test_too_few_or_unlabelled_faces_are_refused(draw_houses, make_pictures, refused, tmp_path):
    assert "too few faces" in refused("train", "ert", draw_houses(tmp_path / "few", 3, 0), "--out", "new.eam")
    assert "had no label" in refused("train", "ert", make_pictures(tmp_path / "bare", 2), "--out", "new.eam")
    assert not (tmp_path / "new.eam").exists()


def test_only_300ws_own_folders_bring_its_terms(ert, make_pictures, tmp_path):
    def terms(path, name="{}", boxes=True):
        folder, rows = make_pictures(tmp_path / path, 10, boxes=False), ["image,left,top,width,height"]
        for index, picture in enumerate(sorted(folder.glob("*.png"))):
            picture = picture.rename(picture.with_stem(name.format(index)))
            picture.with_suffix(".pts").write_text(format_pts(ert.align(read_image(picture), (55, 55, 110, 110))))
            rows.append(f"{picture.name},55,55,110,110")
        if boxes:
            (folder / "boxes.csv").write_text("\n".join(rows))
        return list(LabelledData([folder], Tally()).terms)

    assert terms("home/helen/mine") == terms("people/helen") == terms("ibug-68-points") == []
    assert terms("a", "helena_0{}") == terms("b", "helen_0{}") == terms("c", "helen_20261224_{}") == []
    assert terms("d", "HELEN_100032540_{}") == terms("helen", "232194_{}") == [TERMS_300W]
    assert terms("boxed-by-our-detector", boxes=False) == list(edge_align.load("detector").card.terms)
    assert terms("300W/train") == terms("helen/trainset") == terms("lfpw") == [TERMS_300W]
    assert terms("AFLW/train") == terms("merl_rav") == [TERMS_AFLW]
