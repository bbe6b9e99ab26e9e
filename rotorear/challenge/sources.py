"""The source files that a run executes, found by following their import statements.

A result is identified by them, and a submission packs them. Installed libraries are only named.
"""

import ast
import functools
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from rotorear.config import DEFAULTS_FILE
from rotorear.runtime.userfiles import PACKAGE_PREFIX, is_neighbour
from rotorear.storage.files import digest

# The checkout's root or, in a wheel, the package: both hold the same top-level files.
ROOT = DEFAULTS_FILE.parent.resolve()
PACKAGE = Path(__file__).resolve().parents[1]
TOP_LEVEL = ("train", "eval", "test", "model", "dataset")

_LIBRARY_FOLDERS = [
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
]


class Sources:
    """`files` holds each file by its name in a checkout's layout, which is the zip's too."""

    def __init__(self, modules: Iterable[str] = (), *, with_package: bool = True) -> None:
        self.files: dict[str, Path] = {}
        self.libraries: set[str] = set()
        self._with_package = with_package
        self._folders = {ROOT: ""}  # of users' detectors, and the name that each has in `files`
        self._hashes: dict[str, str] = {}
        for module in modules:
            self._add_module(module, None)

    def add_class(self, kind: type) -> str:
        """Add the file that defines a class, and return its name in `files`, if it has a file."""
        if kind.__module__.startswith("rotorear."):
            self._add_module(kind.__module__, None)
            return f"{kind.__module__.replace('.', '/')}.py"
        if not (file := getattr(sys.modules.get(kind.__module__), "__file__", None)):
            return ""
        path, parents = Path(file).resolve(), kind.__module__.split(".")[:-1]
        if path.stem == "__init__":
            parents.append(path.parent.name)
        parents = [name for name in parents if not name.startswith(PACKAGE_PREFIX)]
        folder, number = path.parents[len(parents)], len(self._folders)
        prefix = self._folders.setdefault(folder, f"detector{number if number > 1 else ''}/")
        name = prefix + path.relative_to(folder).as_posix()
        self._add_file(name, path, ".".join(parents), folder)
        return name

    def digest(self) -> str:
        return digest(sorted(self._hashes.items()))

    def _add_module(self, module: str, folder: Path | None) -> None:
        """`folder` is that of the user's detector which imports it, and is searched first."""
        top, *rest = module.split(".")
        if top == "rotorear" and rest[:1] and rest[0] in TOP_LEVEL:
            # It may be running as a script, and even as a copy under another name.
            loaded = getattr(sys.modules.get(f"rotorear.{rest[0]}"), "__file__", None)
            self._add_file(f"{rest[0]}.py", Path(loaded or ROOT / f"{rest[0]}.py"), "", None)
        elif top == "rotorear":
            if self._with_package:
                self._add_parts([top, *rest], [str(PACKAGE.parent)], "", None)
        elif folder and is_neighbour(top, str(folder)):
            self._add_parts([top, *rest], [str(folder)], self._folders[folder], folder)
        elif top not in sys.stdlib_module_names:
            if _is_library(PathFinder.find_spec(top)):
                self.libraries.add(top)
            else:
                self._add_parts([top, *rest], sys.path, "", None)

    def _add_parts(
        self, parts: list[str], search: Sequence[str], prefix: str, folder: Path | None
    ) -> None:
        """Python's own finder decides, so the case of a name counts on every file system."""
        for depth, part in enumerate(parts):
            if not (spec := PathFinder.find_spec(part, search)):
                return  # the rest is a name inside a module
            search = list(spec.submodule_search_locations or ())
            if spec.origin and spec.origin.endswith(".py"):
                package = parts[: depth + 1] if search else parts[:depth]
                name = "/".join([*package, Path(spec.origin).name])
                self._add_file(prefix + name, Path(spec.origin), ".".join(package), folder)

    def _add_file(self, name: str, path: Path, package: str, folder: Path | None) -> None:
        if name in self.files:
            return
        self.files[name] = path
        # These import each command's code, and each part of the API, only when it is used.
        lazy = name.startswith("rotorear/cli/") or name == "rotorear/__init__.py"
        self._hashes[name], modules = _parse(path.read_bytes(), name, package, lazy)
        for module in modules:
            self._add_module(module, folder)


def _is_library(spec: ModuleSpec | None) -> bool:
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return not places or any(
        "site-packages" in Path(place).parts or Path(place).is_relative_to(library)
        for place in places
        for library in _LIBRARY_FOLDERS
    )


@functools.lru_cache(1024)
def _parse(source: bytes, name: str, package: str, lazy: bool) -> tuple[str, list[str]]:
    """A file's digest, and the modules that it may import."""
    tree = ast.parse(source, name)
    # Comments and layout do not count in users' files. For the whole package, that is too slow.
    in_package = name.startswith("rotorear/")
    text = source.replace(b"\r", b"") if in_package else ast.unparse(tree).encode()
    return hashlib.sha256(text).hexdigest(), list(dict.fromkeys(_imports(tree, package, lazy)))


def _imports(node: ast.AST, package: str, lazy: bool) -> Iterator[str]:
    """The modules that a file may import. `from a import b` gives a.b, since b may be a module."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield "rotorear.api" if alias.name == "rotorear" else alias.name
    elif isinstance(node, ast.ImportFrom):
        kept = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        for alias in node.names:
            from_api = node.module == "rotorear" and alias.name in sys.modules["rotorear"].__all__
            parts = filter(None, [*kept, node.module, alias.name])
            yield "rotorear.api" if from_api else ".".join(parts)
    elif not (lazy and isinstance(node, ast.FunctionDef | ast.If)):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package, lazy)


def sources_of_scripts() -> Sources:
    return Sources(f"rotorear.{name}" for name in (*TOP_LEVEL, "challenge.pipeline"))


def code_digest(kind: type) -> str:
    """A digest of all that training and scoring with a class of detector may execute."""
    sources = sources_of_scripts()
    sources.add_class(kind)
    return sources.digest()


def scoring_digest() -> str:
    """A digest of eval.py and test.py. A model checks the rest of its scoring code as it loads."""
    return Sources(["rotorear.eval", "rotorear.test"], with_package=False).digest()
