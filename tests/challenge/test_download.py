import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from rotorear.challenge import download

MEMBERS = [
    {
        "Set/a/train_A_Back_normal_000000.wav": b"train",
        "Set\\b\\eval_A_Back_anomaly_000001.wav": b"eval",
        "__MACOSX/Set/._train_A_Back_normal_000000.wav": b"junk",
        "Set/README.txt": b"words",
    },
    {"test_A_Back_000000.wav": b"test"},
    {"labels/test_labels_sorted.csv": b"file_name,label\n"},
]
UNPACKED = {
    "train/train_A_Back_normal_000000.wav": b"train",
    "eval/eval_A_Back_anomaly_000001.wav": b"eval",
    "test/test_A_Back_000000.wav": b"test",
    "test_labels_sorted.csv": b"file_name,label\n",
}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unpacked():
    return {
        path.relative_to("data").as_posix(): path.read_bytes()
        for path in Path("data").rglob("*")
        if path.is_file() and path.suffix not in (".zip", ".json")
    }


@pytest.fixture
def drive(monkeypatch):
    """A local server with three small archives, which stand as the official ones."""
    contents = [zipped(members) for members in MEMBERS]
    archives = [
        download.Archive(real.name, str(n), len(body), hashlib.md5(body).hexdigest())
        for n, (real, body) in enumerate(zip(download.ARCHIVES, contents, strict=True))
    ]
    monkeypatch.setattr(download, "ARCHIVES", archives)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, kind, body = server.replies[int(self.path[1:])]
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies = [(200, "application/octet-stream", body) for body in contents]
        server.url = f"http://127.0.0.1:{server.server_port}/{{id}}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_archives_are_unpacked_by_clip_name_and_fetched_once(cli, drive):
    cli.ok("download", "--url", drive.url)
    assert unpacked() == UNPACKED
    assert set(json.loads(Path("data/origin.json").read_text()).values()) == {"official"}
    Path("data/eval/eval_A_Back_anomaly_000001.wav").unlink()
    drive.replies = [(500, "text/plain", b"")] * 3
    cli.ok("download", "--url", drive.url)
    assert unpacked() == UNPACKED


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, "text/html; charset=utf-8", b"<html>Quota exceeded</html>"), "past its quota"),
        ((200, "application/zip", b"PK cut short"), "wrong checksum"),
        ((404, "text/plain", b""), "404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_how_to_do_it_by_hand(cli, drive, reply, message):
    drive.replies[0] = reply
    refusal = cli.refuses("download", "--url", drive.url)
    assert message in refusal
    assert "--from" in refusal
    assert not [path for path in Path("data").rglob("*") if path.is_file()]


def test_archives_downloaded_by_hand(cli, drive):
    for n, (_, _, body) in enumerate(drive.replies):
        Path(f"ICSV31 ({n}).zip").write_bytes(body)
    cli.ok("download", "--from", ".")
    assert unpacked() == UNPACKED


def test_another_checksum_needs_consent_and_is_not_called_official(cli):
    Path("mine.zip").write_bytes(zipped(MEMBERS[1]))
    assert "--no-verify" in cli.refuses("download", "--from", "mine.zip")
    cli.ok("download", "--from", "mine.zip", "--no-verify")
    assert json.loads(Path("data/origin.json").read_text()) == {"test": "unverified"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"../test_A_Back_1.wav": b"x"}), "points outside"),
        (zipped({"/tmp/test_A_Back_1.wav": b"x"}), "points outside"),
        (zipped({"test_A_Back_1.wav": bytes(2**25)}), "far more than it should"),
        (zipped({"a/test_A_Back_1.wav": b"x", "b/test_A_Back_1.wav": b"y"}), "twice"),
        (b"<html>", "not an intact zip"),
    ],
    ids=["parent", "absolute", "bomb", "repeat", "html"],
)
def test_unsafe_archives_are_refused(cli, content, message):
    Path("bad.zip").write_bytes(content)
    assert message in cli.refuses("download", "--from", "bad.zip", "--no-verify")
    assert unpacked() == {}


def test_other_data_in_the_folder_is_never_overwritten(cli, drive):
    mine = Path("data/train/train_A_Back_normal_000000.wav")
    mine.parent.mkdir(parents=True)
    mine.write_bytes(b"mine!")
    assert "already holds other data" in cli.refuses("download", "--url", drive.url)
    assert list(unpacked().values()) == [b"mine!"]
