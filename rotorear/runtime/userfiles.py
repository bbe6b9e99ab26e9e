"""Importing a user's file together with its neighbours, as they are now.

Each folder becomes a private package. So v1/helper.py and v2/helper.py can both be `helper` to the
files beside them, and a neighbour called model.py is not mistaken for the baseline's.
"""

import builtins
import importlib
import importlib.util
import itertools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from rotorear.errors import RotorearError

PACKAGE_PREFIX = "rotorear_user_"

_numbers = itertools.count()
_packages: dict[Path, _Package] = {}


def import_file(path: Path) -> ModuleType:
    """Run a file. It runs again only if it, or a neighbour that it imports, has changed."""
    path = path.expanduser().resolve()
    if not path.is_file():
        raise RotorearError(f"There is no file {path}.")
    if path.parent not in _packages or _packages[path.parent].is_outdated():
        _packages[path.parent] = _Package(path.parent)
    package = _packages[path.parent]
    if (name := f"{package.name}.{path.stem.replace('.', '_')}") not in sys.modules:
        loader = _Loader(name, str(path), package)
        spec = ModuleSpec(name, loader, origin=str(path))
        spec.has_location = True
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class _Package:
    """The modules of one folder. It is also their finder, in the import system's terms."""

    def __init__(self, folder: Path) -> None:
        self.name, self.folder = f"{PACKAGE_PREFIX}{next(_numbers)}", str(folder)
        self.sources: dict[Path, bytes] = {}
        sys.modules[self.name] = package = ModuleType(self.name)
        package.__path__ = [self.folder]
        sys.meta_path.insert(0, self)
        if self.folder not in sys.path:  # for importlib and pickle, which bypass `__import__`
            sys.path.append(self.folder)
        importlib.invalidate_caches()

    def is_outdated(self) -> bool:
        return any(not p.is_file() or p.read_bytes() != old for p, old in self.sources.items())

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self.name}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def import_statement(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """`__import__` for the package's modules: a neighbour comes first, as in a script."""
        top = name.partition(".")[0]
        is_relative = args[3:] != (0,)
        if is_relative or not is_neighbour(top, self.folder):
            return builtins.__import__(name, *args, **kwargs)
        module = builtins.__import__(f"{self.name}.{name}", *args)
        return module if args[2] else sys.modules[f"{self.name}.{top}"]


def is_neighbour(name: str, folder: str) -> bool:
    """Whether `import name` finds something in this folder. As in Python itself, a sub-folder
    without __init__.py counts only if no library has its name."""
    if name == "rotorear" or not (spec := PathFinder.find_spec(name, [folder])):
        return False
    return bool(spec.origin) or not getattr(PathFinder.find_spec(name), "origin", None)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, package: _Package) -> None:
        super().__init__(name, path)
        self.package = package

    def get_code(self, _: str | None) -> CodeType:
        """From the source: a .pyc file would miss an edit that was made within the second."""
        source = self.package.sources[Path(self.path)] = Path(self.path).read_bytes()
        return self.source_to_code(source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {
            "__import__": self.package.import_statement
        }
        super().exec_module(module)
