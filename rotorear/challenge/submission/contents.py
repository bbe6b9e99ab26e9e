"""The source files that training and scoring need, found by following their imports."""

import ast
import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

from rotorear.config import DEFAULTS_FILE
from rotorear.detectors.base import Detector
from rotorear.errors import RotorearError

# The checkout's root or, in a wheel, the package: both hold the same top-level files.
ROOT = DEFAULTS_FILE.parent.resolve()
OWN_FOLDER = "detector"  # in the zip, for a detector from outside the checkout

_PACKAGE = Path(__file__).resolve().parents[2]
_TOP_LEVEL = ("train.py", "eval.py", "test.py", "model.py", "dataset.py")
_COMMANDS = ("rotorear.challenge.pipeline", "rotorear.cli.printing")  # that the scripts go on to


class Contents:
    def __init__(self, detector: Detector) -> None:
        self.files: dict[str, Path] = {}  # by their names in the zip
        self.detector = detector.settings.detector  # as the zip's own settings name it
        self._libraries: set[str] = set()
        # Where a module is sought, and the folder of the zip that it goes into from there.
        self._places = {ROOT: ""} if ROOT != _PACKAGE else {}
        module = type(detector).__module__
        if ":" in self.detector:
            own = Path(inspect.getfile(type(detector))).resolve()
            if not own.is_file():
                raise RotorearError(f"{self.detector} must be in a file, to be packed.")
            folder = self._places.setdefault(own.parent, f"{OWN_FOLDER}/")
            self.detector = f"{folder}{own.name}:{type(detector).__name__}"
            self._add_file(folder + own.name, own, "")
        else:
            self._add_module(module)
        for name in _TOP_LEVEL:
            self._add_file(name, ROOT / name, "")
        for name in _COMMANDS:
            self._add_module(name)

    def requirements(self) -> str:
        """The installed version of every library that the packed code imports."""
        providers = importlib.metadata.packages_distributions()
        names = {name for module in self._libraries for name in providers.get(module, [])}
        names -= {"rotorear", "triton"}  # torch brings Triton where there is one: only on Linux
        # A local build tag such as +cu128 names a file that PyPI does not have.
        return "".join(
            f"{name}=={importlib.metadata.version(name).partition('+')[0]}\n"
            for name in sorted(names, key=str.lower)
        )

    def _add_module(self, module: str) -> None:
        if "." in module:
            self._add_module(module.rpartition(".")[0])
        stem, top = module.replace(".", "/"), module.partition(".")[0]
        if f"{stem}.py".removeprefix("rotorear/") in _TOP_LEVEL or top in sys.stdlib_module_names:
            return
        for place, folder in ({_PACKAGE.parent: ""} if top == "rotorear" else self._places).items():
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if (place / name).is_file():
                    return self._add_file(
                        folder + name, place / name, name.rpartition("/")[0].replace("/", ".")
                    )
        if module == top:
            self._libraries.add(top)

    def _add_file(self, name: str, path: Path, package: str) -> None:
        if name in self.files:
            return
        self.files[name] = path
        # These import each command's code only when it runs.
        lazy = name.startswith("rotorear/cli/") or name == "rotorear/__init__.py"
        for module in _imports(ast.parse(path.read_bytes(), str(path)), package, lazy):
            self._add_module(module)


def _imports(node: ast.AST, package: str, lazy: bool) -> Iterator[str]:
    """The modules that some code may import. A name taken from one may be a module too."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield "rotorear.api" if alias.name == "rotorear" else alias.name
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            from_api = module == "rotorear" and alias.name in sys.modules["rotorear"].__all__
            yield "rotorear.api" if from_api else f"{module}.{alias.name}"
    elif not (lazy and isinstance(node, ast.FunctionDef | ast.If)):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package, lazy)
