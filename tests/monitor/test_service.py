"""A drone over weeks: `info` and the demo."""

from pathlib import Path

import pytest
from support.project import ROOT, unpacked


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        (
            "ensemble",
            ["format 1", "ensemble detector", "drone A: back, front", "24 clips", "sr 4000"],
        ),
        ("centroid", ["centroid detector"]),
        ("enrolment", ["An enrolment", "spectral", "threshold is 69.1", "2 recordings"]),
        ("classifier", ["classifier of environment, chainsaw", "18 clips"]),
    ],
)
def test_info_says_what_any_model_is(cli, tmp_path, name, facts):
    out = cli.ok("info", unpacked(f"format1/{name}.pth", tmp_path)).out
    assert [fact for fact in facts if fact not in out] == []
    assert "not written by rotorear" in cli.refuses("info", ROOT / "README.md")


def test_the_demo_of_ones_own_drone(cli):
    out = cli.ok("demo", "--own-drone").out
    assert "15 recordings" in out
    for cause in ("propeller imbalance", "one rotor off speed"):
        assert f"likely cause: {cause}" in out
    assert 'id="trend"' in Path("demo/own-drone/scan.html").read_text("utf-8")
    assert "8 recordings" in cli.ok("info", "demo/own-drone/drone.pth").out
