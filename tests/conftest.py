import shutil
from dataclasses import dataclass

import pytest
from hypothesis import settings
from sounds import write_challenge

from rotorear.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A network of 16 mel bands trains in a blink and takes the same code paths.
TINY = ("--n-mels", 16, "--epochs", 2, "--batch-size", 8, "--device", "cpu")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class Cli:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words):
        self.capsys.readouterr()
        code = main([str(word) for word in words])
        return Outcome(code, *self.capsys.readouterr())

    def ok(self, *words):
        outcome = self(*words)
        assert outcome.code == 0, outcome.err
        return outcome

    def refuses(self, *words):
        """Run a command that must fail, and return its message."""
        outcome = self(*words)
        assert outcome.code == 2, outcome
        assert "Traceback" not in outcome.err
        return outcome.err.partition("error: ")[2]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """The command line, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    write_challenge(root / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert main(["run", *map(str, TINY)]) == 0
    return root


@pytest.fixture
def data(finished_run, tmp_path):
    """./data, holding a small challenge."""
    return shutil.copytree(finished_run / "data", tmp_path / "data")


@pytest.fixture
def model(finished_run, data, tmp_path):
    """./data, and a model trained on it at the default place."""
    shutil.copytree(finished_run / "model", tmp_path / "model")
    return tmp_path / "model/baseline/baseline.pth"
