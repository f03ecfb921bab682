import re
from pathlib import Path

import pytest

from edge_align.benchmarks import groups


def test_the_table_is_as_documented(shared_data, capsys):
    def rows(text):
        cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|"))
        return {row[0]: [float(each) for each in re.findall(r"\d[\d.]*", " ".join(row[1:]))] for row in cells}

    groups.main(shared_data)
    page = (Path(__file__).parents[2] / "docs/performance.md").read_text("utf-8")
    measured, stated = rows(capsys.readouterr().out), rows(page.split("## Skin tone and age")[1].split("##")[0])
    assert measured["Faces"] == stated["Faces"] and measured["Found"] == [100] * 6
    assert measured["`dsn-slim`"] == pytest.approx(stated["`dsn-slim`"], abs=0.015)
