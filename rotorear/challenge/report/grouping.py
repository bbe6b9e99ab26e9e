"""Finding results, and grouping and naming those that differ only in their seed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from rotorear.challenge.record import METRICS_FILE
from rotorear.challenge.results import Result
from rotorear.challenge.sweep import RUNS_FILE
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import digest, read_json, short_names
from rotorear.storage.tables import load_table, name_key

_NO_SEED = {"seed": None}


def find_results(folders: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """Result folders as they are and sweeps as their runs, each once; and the runs that failed."""
    results, failed = dict[Path, Path](), []
    for folder in folders:
        runs = [folder]
        if (table := folder / RUNS_FILE).is_file():
            rows = [row for _, row in load_table(table, ["run", "seed"]).rows]
            rows = [row for row in rows if row["run"].startswith("runs/")]  # not a user's totals
            runs = [folder / row["run"] for row in rows if not row.get("error")]
            failed += [f"{folder / row['run']}: {row['error']}" for row in rows if row.get("error")]
        for run in runs:
            results.setdefault(run.resolve(), run)
    if not results:
        raise RotorearError(f"No run has a result.{listing(failed)}")
    return list(results.values()), failed


def varied_in(result: Result) -> str | None:
    """The varied settings in the name of a sweep's folder, such as "lr=1e-3". Otherwise None."""
    match = re.fullmatch(r"(?:(.*),)?seed=-?\d+", result.folder.resolve().name)
    return (match[1] or "") if match else None


def group_seeds(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Each group by its name. A seed that comes again is another run, not more evidence."""
    groups, repeats = defaultdict[object, list[Result]](list), Counter[object]()
    for result in results:
        # Nothing is known of a score file that has no record, or is not as its run left it.
        recorded = "seed" in result.settings and result.sources.keys() == result.splits.keys()
        identity = (*_identity(result).values(), varied_in(result)) if recorded else id(result)
        repeats[key := (identity, result.settings.get("seed"))] += 1
        groups[identity, repeats[key]].append(result)
    firsts = [group[0] for group in groups.values()]
    folders = folder_names(firsts)
    names = [_name(group, firsts) or f for group, f in zip(groups.values(), folders, strict=True)]
    return {
        name if names.count(name) == 1 else f"{name} in {folder}": group
        for name, folder, group in zip(names, folders, groups.values(), strict=True)
    }


def differences(result: Result, others: Sequence[Result]) -> dict[str, str]:
    """Short digests of its "code" and "data", where they alone tell it from another result."""
    alike = [_identity(x) for x in others if x.settings | _NO_SEED == result.settings | _NO_SEED]
    kinds = [kind for kind in ("code", "data") if len({other[kind] for other in alike}) > 1]
    return {kind: _identity(result)[kind][:6] for kind in kinds if result.settings}


def _identity(result: Result) -> dict[str, str]:
    """Digests of all that a result's figures follow from, except the seed."""
    release = read_json(result.folder / METRICS_FILE).get("versions", {}).get("rotorear")
    data: list[object] = [result.layout, result.training_data]
    for name, split in result.splits.items():
        truth = [(name_key(c.name), c.faulty, c.fault, c.drone, c.direction) for c in split.clips]
        data += [name, result.sources.get(name, {}).get("clips_sha256"), sorted(truth)]
    settings = digest(sorted((result.settings | _NO_SEED).items()))
    return {"settings": settings, "code": digest([result.code, release]), "data": digest(data)}


def _name(group: Sequence[Result], firsts: Sequence[Result]) -> str:
    """The detector, and the settings that set it apart. Empty for a lone folder of the user's."""
    settings, varied = group[0].settings, varied_in(group[0])
    if not settings or (varied is None and len(group) == 1):
        return ""
    if varied is None:
        peers = [r.settings for r in firsts if r.settings.get("detector") == settings["detector"]]
        keys = [key for key in settings if any(r.get(key) != settings[key] for r in peers)]
        words = [f"{key}={settings[key]}" for key in keys if key != "seed"]
    else:
        words = [unquote(w) for w in varied.split(",") if w and not w.startswith("detector=")]
    words += [f"{kind} {short}" for kind, short in differences(group[0], firsts).items()]
    return f"{settings['detector']} ({', '.join(words)})" if words else str(settings["detector"])


def folder_names(results: Sequence[Result]) -> list[str]:
    return short_names([result.folder.resolve() for result in results])
