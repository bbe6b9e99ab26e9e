"""Fetching, checking and unpacking the three official archives."""

import filecmp
import logging
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rotorear.audio import EXTENSIONS, find_audio, is_clutter
from rotorear.challenge.official import LABELS_FILE, Origin, record_origin
from rotorear.clips.names import parse_name
from rotorear.errors import RotorearError, listing
from rotorear.runtime.progress import progress
from rotorear.storage.files import file_digest, staging_folder

log = logging.getLogger(__name__)

DRIVE_URL = "https://drive.usercontent.google.com/download?id={id}&export=download&confirm=t"
_MAX_EXPANSION = 4  # audio hardly compresses
_SLACK_BYTES = 2**24  # room for the table of labels, which compresses well


@dataclass(frozen=True)
class Archive:
    name: str
    drive_id: str
    size: int
    md5: str


ARCHIVES = (
    Archive(
        "ICSV31AIChallengeDataset.zip",
        "1BK-dpXG68gTmwA68JbbDW10AlaVRMYJU",
        607788578,
        "c590af1b8a7224bb839436465d762403",
    ),
    Archive(
        "ICSV31AIChallengeDataset_test.zip",
        "1veguvvaMPhcwwNr1vKE9QPiZkmK-i_5N",
        121787379,
        "a8a7c5d8b4dc93907b74f7f372565236",
    ),
    Archive(
        "ICSV31AIChallengeDataset_test_labels.zip",
        "1jsOcfb_k4XnDPfegJha_j-5TJC4dws4N",
        10855,
        "033cebe7692d3fc9ed837db28cf79e92",
    ),
)


def download(root: Path, *, url: str = DRIVE_URL, verify: bool = True) -> None:
    """Fetch the archives into root/archives, unless they are there, and unpack them."""
    for archive in ARCHIVES:
        path = root / "archives" / archive.name
        if not path.exists():
            _fetch(archive, url.replace("{id}", archive.drive_id), path, verify)
        unpack(root, [path], verify=verify)


def unpack(root: Path, paths: Sequence[Path], *, verify: bool = True) -> None:
    """Unpack archives, or a folder's official ones, into root/train, root/eval and root/test."""
    for path in paths:
        archives = sorted(path.glob("ICSV31*.zip")) if path.is_dir() else [path]
        if not archives or not path.exists():
            raise RotorearError(f"There is no ICSV31 archive at {path}.")
        for archive in archives:
            official = file_digest(archive, "md5") in {known.md5 for known in ARCHIVES}
            if verify and not official:
                raise RotorearError(
                    f"{archive} does not have the checksum of an official archive. Delete it and "
                    "download it again, or accept it with --no-verify."
                )
            try:
                _unpack(archive, root, "official" if official else "unverified")
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
                raise RotorearError(f"{archive} is not an intact zip archive: {error}.") from error


def _fetch(archive: Archive, url: str, path: Path, verify: bool) -> None:
    import requests  # only for downloads

    by_hand = (
        f"Try again later, or save https://drive.google.com/file/d/{archive.drive_id}/view from a "
        "browser and run `rotorear download --from FILE`."
    )
    with staging_folder(path.parent) as staging:
        partial = staging / path.name
        try:
            with (
                requests.get(url, stream=True, timeout=60) as response,
                partial.open("wb") as file,
                progress(archive.name, archive.size, "B") as bar,
            ):
                if response.headers.get("Content-Type", "").startswith("text/html"):
                    raise RotorearError(
                        f"The server sent a web page (HTTP {response.status_code}) instead "
                        f"of {archive.name}, as Google Drive does past its quota. {by_hand}"
                    )
                response.raise_for_status()
                for chunk in response.iter_content(2**20):
                    bar.update(file.write(chunk))
                    if file.tell() > 2 * archive.size + _SLACK_BYTES:
                        raise RotorearError(f"{archive.name} is far larger than stated. {by_hand}")
        except requests.RequestException as error:
            raise RotorearError(f"Cannot download {archive.name}: {error}. {by_hand}") from error
        if verify and file_digest(partial, "md5") != archive.md5:
            raise RotorearError(f"{archive.name} arrived with the wrong checksum. {by_hand}")
        partial.replace(path)


def _unpack(path: Path, root: Path, origin: Origin) -> None:
    with zipfile.ZipFile(path) as archive, staging_folder(root) as staging:
        plan = _plan(archive, path)
        splits = sorted({target.parent.name for target in plan} - {""})
        for split in splits:
            (staging / split).mkdir()
        with progress(f"Unpacking {path.name}", len(plan), "file") as bar:
            for target, member in plan.items():
                with archive.open(member) as source, (staging / target).open("wb") as file:
                    shutil.copyfileobj(source, file)
                bar.update()
        present = [clip.relative_to(root) for split in splits for clip in find_audio(root / split)]
        present += [x for x in plan if x.name == LABELS_FILE and (root / x).exists()]
        _, different, not_in_archive = filecmp.cmpfiles(root, staging, present, shallow=False)
        if conflicts := [root / name for name in different + not_in_archive]:
            raise RotorearError(
                f"{root} already holds other data, which would be overwritten or mixed in. Move it "
                f"away, or choose another folder:{listing(conflicts)}"
            )
        for split in splits:
            if not (root / split).exists():
                (staging / split).rename(root / split)
        for target in plan:
            if (staging / target).exists():
                (staging / target).replace(root / target)
    record_origin(root, dict.fromkeys(splits, origin))
    log.info("Unpacked %d files of %s into %s.", len(plan), path.name, root)


def _plan(archive: zipfile.ZipFile, path: Path) -> dict[Path, zipfile.ZipInfo]:
    """Where each member goes. Only its own name counts, not the folders inside the archive."""
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)  # zipfile never reads past this
    if unpacked > _MAX_EXPANSION * path.stat().st_size + _SLACK_BYTES:
        raise RotorearError(f"{path} would unpack to {unpacked:,} bytes, far more than it should.")
    plan: dict[Path, zipfile.ZipInfo] = {}
    for member in members:
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if ".." in name.parts or re.match(r"/|\w:", str(name)):
            raise RotorearError(f"{path} has a member that points outside it: {member.filename}")
        if member.is_dir() or any(map(is_clutter, name.parts)):
            continue
        if name.suffix.lower() in EXTENSIONS:
            if (fields := parse_name(name.stem)) is None:
                raise RotorearError(f"{path} has a clip with no challenge name: {member.filename}")
            target = Path(fields.split, name.name)
        elif name.suffix.lower() == ".csv" and "label" in name.name.lower():
            target = Path(LABELS_FILE)
        else:
            continue
        if plan.setdefault(target, member) is not member:
            raise RotorearError(f"{path} has {target.name} twice.")
    if not plan:
        raise RotorearError(f"{path} holds neither challenge clips nor test labels.")
    return plan
