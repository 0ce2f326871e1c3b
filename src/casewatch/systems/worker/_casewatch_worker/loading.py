"""Finding and importing the application's function."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any

ROOT = os.getcwd()
WORKER = os.path.dirname(os.path.dirname(__file__))
HOOKS = os.path.join(os.path.dirname(WORKER), "hooks", "python")
_NOT_THE_APPLICATIONS = (WORKER, HOOKS, os.path.dirname(os.path.dirname(importlib.__file__)) + os.sep)
_unnamed: dict[str, int] = {}  # files that no import statement can reach, each with a number


def is_own(path: str) -> bool:
    """Whether a file is the project's, and not of a library installed inside it."""
    return path.startswith(ROOT) and "-packages" not in path and not path.startswith(sys.base_prefix)


def is_library(path: str) -> bool:
    """Whether a file is installed, Python's or ours; a package beside the project is none of these."""
    return "-packages" in path or path.startswith(_NOT_THE_APPLICATIONS)


def find_source_files() -> dict[str, str]:
    """The file of each imported module, by its name."""
    files = {}
    for name, module in list(sys.modules.items()):
        try:
            spec = object.__getattribute__(module, "__spec__")  # which does not wake a lazy module
            if spec.has_location and spec.name == name:
                files[name] = spec.origin
        except AttributeError:
            continue
    return files


def never_trust_bytecode() -> None:
    """Python misses an edit that keeps a file's size within one second, and we would cache the old code's answer."""
    loader = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        if is_own(self.path):
            return self.source_to_code(self.get_data(self.path), self.path)
        return usual(self, name)

    loader.get_code = get_code  # type: ignore[method-assign, assignment]


def find_import_base(folder: str) -> str:
    """Where a file's absolute imports start: the project's nearest `src` folder, or just above its packages."""
    above = folder
    while above.startswith(ROOT + os.sep):
        if os.path.basename(above) == "src" and not os.path.exists(os.path.join(above, "__init__.py")):
            return above
        above = os.path.dirname(above)
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def import_file(file: str) -> ModuleType:
    path = os.path.abspath(file)
    folder = os.path.dirname(path)
    in_package = os.path.exists(os.path.join(folder, "__init__.py"))
    sys.path.insert(len(sys.path) if in_package else 1, folder)
    base = find_import_base(folder)
    is_source_folder = os.path.basename(base) == "src" and base != folder
    if base not in sys.path:
        sys.path.insert(1 if is_source_folder else len(sys.path), base)
    name = os.path.relpath(path, base if is_source_folder else ROOT)[:-3].replace(os.sep, ".").removeprefix("src.")
    try:  # by its name where it has one, so that relative imports work and it is imported once
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin == path:
        return importlib.import_module(name)
    name = f"casewatch_target{_unnamed.setdefault(path, len(_unnamed)) or ''}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Callable[[Any], Any]:
    if WORKER in sys.path or ROOT not in sys.path:
        sys.path[:] = [ROOT, os.path.join(ROOT, "src"), *(path for path in sys.path if path != WORKER)]
    place, _, names = target.rpartition(":")
    found: Any = import_file(place) if place.endswith(".py") else importlib.import_module(place)
    for name in names.split("."):
        try:
            found = getattr(found, name)
        except AttributeError as error:
            import difflib

            near = difflib.get_close_matches(name, dir(found), n=1)
            if not near:
                raise
            raise AttributeError(f'{error}; did you mean "{near[0]}"?') from None
    if not callable(found):
        raise TypeError(f"{names} is not a function")
    return found  # type: ignore[no-any-return]
