import json
from dataclasses import replace

import numpy as np
import pytest

from edge_align.adaptation.refitting import leaves
from edge_align.benchmarks.study import faces, plan, running
from edge_align.benchmarks.study.plan import Trial
from edge_align.benchmarks.study.scores import FULL, SUBSETS, Scores
from edge_align.cli.study import Kind
from edge_align.data.images import read_image


def test_a_subset_is_where_the_base_lbf_fails_and_the_teacher_does_not():
    def errors(*each):
        return dict.fromkeys((faces.COMMON, faces.CHALLENGING, *faces.TESTS.values()), np.array(each, float))

    adapted = [Trial("lbf", ("pitch",), seed=seed) for seed in range(2)]
    results = {None: errors(3, 3, 9, 3), Trial("lbf"): errors(20, 8, 30, 10)}
    scores = Scores(results | dict(zip(adapted, (errors(9, 1, 1, 3), errors(7, 1, 1, 5)), strict=True)))
    subset = SUBSETS["pitch"]
    assert (scores.count(subset), scores.count(FULL), scores.seeds_of(adapted[0])) == (2, 8, adapted)
    assert (scores.change(adapted, subset), scores.failures(adapted, subset)) == (pytest.approx(-0.6), 25)


def test_no_two_trials_share_a_file():
    names = [trial.name for kind in Kind for trial in plan.trials(kind, 3)]
    assert len(set(names)) == len(names)


@pytest.mark.slow
def test_the_study_runs_resumes_and_writes_its_tables(shared_data, cli, refused, monkeypatch, tmp_path):
    for folder in (
        faces.BASE,
        faces.COMMON,
        faces.CHALLENGING,
        faces.MILD_PITCH,
        *faces.TESTS.values(),
        *faces.UNLABELLED.values(),
    ):
        (tmp_path / "data" / folder).mkdir(parents=True)
        chosen = sorted((shared_data / folder).glob("*.jpg"))[: 100 if folder == faces.BASE else 10]
        for path in (file for picture in chosen for file in (picture, picture.with_suffix(".pts")) if file.exists()):
            (tmp_path / "data" / folder / path.name).symlink_to(path)
        (tmp_path / "data" / folder / "boxes.csv").symlink_to(shared_data / folder / "boxes.csv")
    recipe = running.published_recipe
    monkeypatch.setattr(running, "published_recipe", lambda *how: replace(recipe(*how), stages=recipe(*how).stages[:2]))
    monkeypatch.setattr(leaves, "_IMAGES", 100)
    for module in (faces, running):
        monkeypatch.setattr(module, "POOL", 7)
    command = ["study", "data", "--out", "out", "--kind", "lbf", "--seeds", "1", "--effort", "0.1"]
    assert cli(*command).status == 0
    assert read_image(tmp_path / "out/gains.png").std() > 5
    tables = (tmp_path / "out/results.md").read_text()
    base = json.loads((tmp_path / "out/errors/lbf-base-seed0.json").read_text())
    assert f"| **`lbf` base** | {np.mean(base[faces.TESTS['shadow']]):.2f} (" in tables and "25.5 (100%)" in tables

    lost = tmp_path / "out/errors" / f"{Trial('lbf', ('pitch',)).name}.json"
    before, made, model = lost.read_bytes(), [], running.Study._model
    lost.unlink()
    monkeypatch.setattr(running.Study, "_model", lambda self, trial: made.append(trial) or model(self, trial))
    assert cli(*command).status == 0 and len(made) == 1 and lost.read_bytes() == before
    assert "Name a new folder" in refused(*command[:-1], "0.2")
    assert "has no folder 300w/train" in refused("study", "out", "--out", "other")
