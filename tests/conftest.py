import contextlib
import importlib.util
import logging
import os
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from support.project import ROOT, TINY
from support.sounds import write_challenge, write_classes

from rotorear.classify import fitting
from rotorear.cli import main
from rotorear.training import Run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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


@pytest.fixture
def browse():
    """Opens a page offline in Chromium. It must load cleanly, and be legible on A4, in the dark
    and on a phone, which is how it is left."""
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    faults = (ROOT / "tests/support/page_faults.js").read_text("utf-8")
    views = [("print", "dark", 688), ("screen", "dark", 1280), ("screen", "light", 390)]

    def open_page(path):
        problems, address = [], Path(path).resolve().as_uri()
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda r: r.url == address or r.url.startswith("data:") or problems.append(r.url),
        )
        page.goto(address)
        assert problems == []
        for media, theme, width in views:
            page.emulate_media(media=media, color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(faults) == [], (media, theme, width)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page
        browser.close()


@pytest.fixture
def checkout(tmp_path):
    """A copy of the repository's code, for a user to edit."""
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT / "rotorear", copy / "rotorear")
    for path in [*ROOT.glob("*.py"), ROOT / "config.yaml"]:
        shutil.copy(path, copy)
    return copy


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Calls a function on a copy of the five top-level files, and puts the copies in their place.

    It saves starting Python again, as a test on a whole `checkout` must.
    """
    names, importers = ("dataset", "model", "train", "eval", "test"), ("wavenet", "official")
    modules = [f"rotorear.detectors.{name}" for name in importers]
    for module in [*modules, *(f"rotorear.{name}" for name in names)]:
        monkeypatch.setitem(sys.modules, module, importlib.import_module(module))  # to be put back
    (folder := tmp_path / "edited").mkdir()
    for name in names:
        shutil.copy(ROOT / f"{name}.py", folder)

    def load(change):
        change(folder)
        for name in names:
            spec = importlib.util.spec_from_file_location(f"rotorear.{name}", folder / f"{name}.py")
            sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
            exec(compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), vars(module))
        for module in modules:
            sys.modules.pop(module, None)

    return load


@pytest.fixture
def labelled(tmp_path):
    return write_classes(tmp_path / "clips")


@pytest.fixture(scope="module")
def few_draws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_AUGMENTED_ROWS", 256)
        patch.setattr(fitting, "_DECOYS", 48)
        patch.setattr(fitting, "_MIN_DRAWS", 160)
        yield


@pytest.fixture
def no_network(monkeypatch):
    """Refuses every look-up and connection, and lists those that were tried."""
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    return tried


@pytest.fixture
def plain_log(caplog, monkeypatch):
    """`caplog`, without the handler that an earlier command left on the package's logger."""
    monkeypatch.setattr(logging.getLogger("rotorear"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("rotorear"), "propagate", True)
    return caplog


@pytest.fixture
def interrupted_after(monkeypatch):
    """Inside it, Ctrl-C comes after so many training steps, and every epoch is checkpointed."""

    @contextlib.contextmanager
    def enter(steps):
        real, allowed = Run.log, iter(range(steps))

        def step(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr("rotorear.training.run._SECONDS_BETWEEN_CHECKPOINTS", 0)
            patch.setattr("rotorear.training.run._WORK_PER_CHECKPOINT", 0)
            patch.setattr(Run, "log", step)
            yield

    return enter
