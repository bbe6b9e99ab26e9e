"""Finding results, and grouping and naming those that differ only in their seed."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from rotorear.challenge.record import METRICS_FILE
from rotorear.challenge.results import Result
from rotorear.challenge.sweep import RUNS_FILE
from rotorear.errors import RotorearError, listing
from rotorear.storage.files import read_json
from rotorear.storage.tables import load_table


def find_results(folders: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """Result folders as they are and sweeps as their runs, each once; and the runs that failed."""
    found, failed = dict[Path, Path](), []
    for folder in folders:
        runs = [folder]
        if (table := folder / RUNS_FILE).is_file():
            rows = [row for _, row in load_table(table, ["run", "seed"]).rows]
            rows = [row for row in rows if row["run"].startswith("runs/")]  # not a user's totals
            runs = [folder / row["run"] for row in rows if not row.get("error")]
            failed += [f"{folder / row['run']}: {row['error']}" for row in rows if row.get("error")]
        for run in runs:
            found.setdefault(run.resolve(), run)
    if not found:
        raise RotorearError(f"No run has a result.{listing(failed)}")
    return list(found.values()), failed


def varied_in(result: Result) -> str | None:
    """If a sweep named its folder, that name less the seed."""
    match = re.fullmatch(r"(?:(.*),)?seed=-?\d+", result.folder.resolve().name)
    return (match[1] or "") if match else None


def group_seeds(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Each group by its name. A seed that comes again is another run, not more evidence."""
    groups, repeats = defaultdict[object, list[Result]](list), Counter[object]()
    for result in results:
        recipe = _recipe(result) if "seed" in result.settings else id(result)
        repeats[key := (recipe, result.settings.get("seed"))] += 1
        groups[recipe, repeats[key]].append(result)
    firsts = [group[0] for group in groups.values()]
    folders = _folder_names(firsts)
    names = [_name(group, firsts) or f for group, f in zip(groups.values(), folders, strict=True)]
    return {
        name if names.count(name) == 1 else f"{name} in {folder}": group
        for name, folder, group in zip(names, folders, groups.values(), strict=True)
    }


def _recipe(result: Result) -> str:
    """Everything but the seed that its figures follow from."""
    code = read_json(result.folder / METRICS_FILE).get("versions", {}).get("detector_sha256")
    data = {
        name: (result.sources.get(name, {}).get("clips_sha256"), [c.faulty for c in split.clips])
        for name, split in result.splits.items()
    }
    if result.sources.keys() != result.splits.keys():  # a score file is not as the run left it
        code = str(result.folder)
    recipe = [result.settings | {"seed": None}, result.training_data, data, code, varied_in(result)]
    return json.dumps(recipe, sort_keys=True, default=str)


def _name(group: Sequence[Result], firsts: Sequence[Result]) -> str:
    """Its detector and the settings that set it apart, unless its folder has a name of its own."""
    settings, varied = group[0].settings, varied_in(group[0])
    if not settings or (varied is None and len(group) == 1):
        return ""
    if varied is None:
        rivals = [r.settings for r in firsts if r.settings.get("detector") == settings["detector"]]
        keys = [key for key in settings if any(r.get(key) != settings[key] for r in rivals)]
        words = [f"{key}={settings[key]}" for key in keys if key != "seed"]
    else:
        words = [unquote(w) for w in varied.split(",") if w and not w.startswith("detector=")]
    return f"{settings['detector']} ({', '.join(words)})" if words else str(settings["detector"])


def _folder_names(results: Sequence[Result]) -> list[str]:
    """As much of each folder's path as tells them apart."""
    paths = [result.folder.resolve().parts for result in results]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [os.path.join(*path[-depth:]) for path in paths]
