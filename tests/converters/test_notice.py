import csv
from pathlib import Path

from edge_align.converters.notice import notice
from edge_align.runtime.card import Card
from edge_align.runtime.loading import open_file
from edge_align.training.networks import dinov2

LICENCE = (Path(__file__).parents[2] / "LICENSE").read_text()


def test_a_users_own_model_brings_our_licence_and_no_one_elses():
    text = notice([Card("mine", "ert", "ibug-68", ("Our Flickr album",), ("Ours.",))]).decode()
    assert "Our Flickr album" in text and "Ours." in text and text.endswith(LICENCE)


def test_a_model_that_learnt_from_renders_credits_every_source(shared_data):
    text, data = notice([open_file("dsn-slim").card]).decode(), shared_data / "open"
    assert (data / "head-LICENSE.txt").read_text().strip() in text and "Superior Electoral Court" in text
    with (data / "scenes/credits.csv").open(encoding="utf-8") as file:
        scenes = list(csv.DictReader(file))
    assert all(each["page"] in text for each in scenes)
    assert all(each["author"].strip() in text for each in scenes if "\\" not in each["author"])  # A few are escaped.


def test_a_fine_tuned_backbone_brings_its_licence():
    assert "Apache License" in notice([Card("mine", "dinov2", "ibug-68", (dinov2.CREDIT,))]).decode()
