"""A scan log that an earlier release began goes on, with its rows as they were."""

import csv
import shutil
from pathlib import Path

from support.flights import flight
from support.project import STORED, unpacked
from support.sounds import write


def logged():
    with open("log.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_log_knows_its_recordings_and_its_model(cli, tmp_path):
    shutil.copy(STORED / "format2/log.csv", "log.csv")
    before, model = logged(), unpacked("format2/enrolment.pth", tmp_path)
    for seed, day in ((7, "2026-03-01_0930"), (8, "2026-03-09_1405"), (9, "2026-03-12_0800")):
        write(Path(f"card/{day}.wav"), flight(seed, faulty=seed == 8))
    assert cli("scan", "card", "--model", model, "--log", "log.csv").code == 1
    *kept, added = logged()
    assert [{key: row[key] for key in before[0]} for row in kept] == before
    assert [row["dated_by"] for row in logged()] == ["", "", "name"]
    assert (added["verdict"], added["model_id"]) == ("healthy", before[0]["model_id"])
