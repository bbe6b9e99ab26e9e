import json
import tempfile
import time
from pathlib import Path

from rotorear.runtime.energy import Meter, Reading

TALKATIVE = """\
[codecarbon]
output_methods = csv,api,prometheus
save_to_api = true
save_to_file = true
api_endpoint = http://127.0.0.1:9
prometheus_url = 127.0.0.1:9
emissions_endpoint = http://127.0.0.1:9
live_output_file = live.csv
output_dir = missing
electricitymaps_api_token = token
co2_signal_api_token = token
use_national_grid_eso_api = true
allow_multiple_runs = false
country_iso_code = GBR
country_2letter_iso_code = GB
"""


def test_nothing_is_sent_or_written_whatever_the_users_config_says(
    tmp_path, monkeypatch, no_network
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path(".codecarbon.config").write_text(TALKATIVE)
    with (meter := Meter(True)).measure("waiting"):
        time.sleep(0.2)
        assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [
            ".codecarbon.config"
        ]
    [reading] = meter.readings
    assert no_network == []
    assert [path.name for path in tmp_path.iterdir()] == [".codecarbon.config"]
    assert reading.watt_hours > 0
    assert reading.grams_co2 > 0
    assert reading.grid == "United Kingdom"


def test_a_reading_says_whether_it_is_an_estimate():
    assert "an estimate, not read" in str(Reading("x", 1, 1, 1, False, False, "some"))
    assert "GPU read from hardware counters, the rest estimated" in str(
        Reading("x", 1, 1, 1, False, True, "some")
    )


def test_the_drone_commands_report_energy(cli, model, no_network):
    assert "Energy of features and inference" in cli.ok("eval", "--energy").out
    assert (
        json.loads(Path("results/baseline/metrics.json").read_text())["energy"][0]["watt_hours"] > 0
    )
    assert (
        "Energy of features and training"
        in cli.ok("train", "--detector", "spectral", "--energy").out
    )
