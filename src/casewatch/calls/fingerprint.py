"""All that decides a system's answers, hashed part by part, so that a change to any part is a cache miss."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from casewatch.errors import UsageError
from casewatch.project import Project
from casewatch.redaction import is_credential
from casewatch.settings import System
from casewatch.systems import Connection
from casewatch.values import digest

_LOCK_FILES = re.compile(r".*\.lockb?|.*-lock\.(json|yaml)|requirements.*\.txt|pylock.*\.toml|go\.sum")
_NEVER_WATCHED = {".git", ".casewatch", ".venv", "node_modules", "__pycache__", ".DS_Store", ".env"}
_SHELLS_OWN = re.compile(
    r"_|CI|HOME|PATH|PWD|OLDPWD|SHELL|SHLVL|TERM|USER|USERNAME|LOGNAME|HOSTNAME|TMP|TEMP|TMPDIR|COLUMNS|LINES|DISPLAY"
    r"|MAKEFLAGS|MAKELEVEL|MFLAGS|VIRTUAL_ENV|CASEWATCH_CACHE_DIR|(GITHUB|RUNNER|SSH|XDG)_.*"
)
_TEXT_BYTES = 2**21  # a larger file is data, which names no variables


def fingerprint(settings: System, connection: Connection, project: Project) -> dict[str, str] | None:
    """A hash for each part, by its name. None where nothing here says what the system runs."""
    parts = {"the settings": digest(settings.kind, connection.identity)}
    if version := settings.version or (settings.http and settings.http.version):
        parts["the version"] = digest(version)
    local = settings.python or settings.command
    if not (settings.watch if local else version or not settings.http):
        return None
    if not settings.watch:
        return parts
    root, names = project.root, set(settings.watch_env)
    candidates = {name for name in project.env if not is_credential(name) and not _SHELLS_OWN.fullmatch(name)}
    sources = {*watched(settings.watch, root), *code_files(settings, root)}
    for path in sources | {path for path in root.iterdir() if _LOCK_FILES.fullmatch(path.name) and path.is_file()}:
        with path.open("rb") as file:
            parts[Path(os.path.relpath(path, root)).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
            if path in sources and file.tell() <= _TEXT_BYTES:
                file.seek(0)
                names |= _mentioned(file.read(), candidates - names)
    return parts | {f"${name}": digest(os.fsencode(project.env[name])) for name in names if name in project.env}


def differences(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def _mentioned(source: bytes, names: set[str]) -> set[str]:
    if b"openai" in source:  # which reads this one without being told
        source += b" OPENAI_BASE_URL"
    spelt = {name: os.fsencode(name) for name in names}
    return {name for name, word in spelt.items() if word in source and re.search(rb"\b%s\b" % re.escape(word), source)}


def watched(patterns: list[str] | str, root: Path) -> Iterator[Path]:
    import glob

    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        # A folder stands for all that is in it, so `app/**` need not be walked twice.
        plain = pattern.removesuffix("**") or "."
        matches = [plain] if (root / plain).exists() else glob.glob(plain, root_dir=root, recursive=True)
        files = [file for match in matches if _may_watch(Path(match)) for file in _files(root / match, root)]
        if not files:
            raise UsageError(f'the `watch` pattern "{pattern}" matches no file; paths start at the project root')
        yield from files


def _may_watch(path: Path) -> bool:
    return _NEVER_WATCHED.isdisjoint(path.parts)


def _files(path: Path, root: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        here, real = Path(folder), os.path.realpath(folder)
        if here == root / "reports" or "pyvenv.cfg" in names or real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - _NEVER_WATCHED)
        yield from (here / name for name in names if name not in _NEVER_WATCHED and (here / name).is_file())


def code_files(settings: System, root: Path) -> set[Path]:
    """The files that a function or a command names, and the project's modules that those import."""
    bases = [root, root / "src"]
    if settings.python:
        place = settings.python.rpartition(":")[0]
        pending = [root / place] if place.endswith(".py") else list(_module_files(place, bases))
    else:
        from casewatch.systems.command import arguments

        words = arguments(settings.command or [])
        names = {part for word in words for part in (word, word.rpartition("=")[2], *word.split())}
        pending = [root / name for name in names if os.path.isfile(root / name) and not _is_interpreter(name)]
        pending += [
            file for name in words[2:3] if words[1] == "-m" for file in _module_files(f"{name}.__main__", bases)
        ]
    bases += [path.parent for path in pending]
    pending += [init for path in pending for init in _packages_above(path, root)]
    found: set[Path] = set()
    while pending:
        if (path := pending.pop()) not in found and path.is_file():
            found.add(path)
            pending += _imports(path, bases) if path.suffix == ".py" else ()
    return found


def _is_interpreter(name: str) -> bool:
    return bool(re.fullmatch(r"python[0-9.]*(\.exe)?", os.path.basename(name)))


def _packages_above(path: Path, root: Path) -> Iterator[Path]:
    return (folder / "__init__.py" for folder in path.parents if root in folder.parents)


def _module_files(name: str, bases: Iterable[Path]) -> Iterator[Path]:
    for base in bases:
        for part in filter(None, name.split(".")):
            base /= part
            yield from (path for path in (base / "__init__.py", base.with_name(f"{part}.py")) if os.path.isfile(path))
            if not os.path.isdir(base):
                break


def _imports(path: Path, bases: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # perhaps written for a newer Python: any module beside it may be imported
        yield from path.parent.rglob("*.py")
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, bases)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                places = path.parents[node.level - 1 : node.level] if node.level else bases
                yield from _module_files(f"{node.module or ''}.{alias.name}", places)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) == "import_module":
            for argument in node.args[:1]:
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                    yield from _module_files(argument.value, bases)
