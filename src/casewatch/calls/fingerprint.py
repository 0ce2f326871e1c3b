"""All that decides a system's answers, hashed part by part, so that a change to any part is a cache miss."""

import ast
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from casewatch.calls.watching import watched
from casewatch.core.project import Project
from casewatch.core.redaction import is_credential
from casewatch.core.settings import System
from casewatch.core.values import digest, encode
from casewatch.core.variables import VARIABLE
from casewatch.systems import Connection

_LOCK_FILES = re.compile(r".*\.lockb?|.*-lock\.(json|yaml)|requirements.*\.txt|pylock.*\.toml|go\.sum")
_SHELLS_OWN = re.compile(
    r"_|CI|HOME|PATH|PWD|OLDPWD|SHELL|SHLVL|TERM|USER|USERNAME|LOGNAME|HOSTNAME|TMP|TEMP|TMPDIR|COLUMNS|LINES|DISPLAY"
    r"|MAKEFLAGS|MAKELEVEL|MFLAGS|VIRTUAL_ENV|CASEWATCH_CACHE_DIR|(GITHUB|RUNNER|SSH|XDG)_.*"
)
_TEXT_BYTES = 2**21  # a larger file is data, which names no variables
_MAY_BE_A_SETTING = re.compile(r"(?!.*(API|SECRET|ACCESS)).*(KEY|TOKEN|AUTH)=(.{1,7}|[a-z_.-]{1,24}[0-9]{0,2})")
_PREFIX = re.compile(rb"""["'`]([A-Z][A-Z0-9_]*_)["'`{$]""")  # as in "APP_" + name
_READ_BY_LIBRARIES = {
    b"openai": b" OPENAI_BASE_URL OPENAI_API_BASE OPENAI_API_VERSION AZURE_OPENAI_ENDPOINT",
    b"anthropic": b" ANTHROPIC_BASE_URL",
    b"ollama": b" OLLAMA_HOST",
}
_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
_SCRIPT_IMPORT = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]*)["']""")


def fingerprint(settings: System, connection: Connection, project: Project) -> dict[str, str] | None:
    """A hash for each part, by its name. None where nothing says all that decides the system's answers."""
    if settings.python or settings.command:
        known = bool(settings.watched)
    else:
        known = not settings.http or bool(settings.version or settings.http.version)
    anything = settings.watch and not settings.watched and not settings.replay
    return hash_parts(settings, connection, project) if known and not anything else None


def hash_parts(settings: System, connection: Connection, project: Project) -> dict[str, str]:
    parts = {"the settings": digest(settings.kind, connection.identity)}
    if version := settings.version or (settings.http and settings.http.version):
        parts["the version"] = digest(version)
    if settings.models:
        parts["`models`"] = digest(settings.models)
    env = project.env
    left_open = {name for name, _ in VARIABLE.findall(encode(connection.identity).decode()) if is_credential(name)}
    names = {*settings.watch_env, *(name for name in left_open if _is_setting(name, env.get(name, "")))}
    if settings.watched or settings.python or settings.command:
        root = project.root
        candidates = {name for name in env if _is_setting(name, env[name]) and not _SHELLS_OWN.fullmatch(name)}
        sources = {*watched(settings.watched, root), *code_files(settings, root, env)}
        locks = {path for path in root.iterdir() if _LOCK_FILES.fullmatch(path.name) and path.is_file()}
        for path in sources | locks:
            shown = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
            parts[shown] = file_hash(path)
            if path in sources and path.stat().st_size <= _TEXT_BYTES:
                names |= _mentioned(path.read_bytes(), candidates - names)
    return parts | {f"${name}": digest(os.fsencode(env[name])) for name in names if name in env}


def file_hash(path: Path) -> str:
    """The same for text that git has checked out with either kind of line end."""
    with path.open("rb") as file:
        start = file.read(_TEXT_BYTES + 1)
        if len(start) <= _TEXT_BYTES and b"\0" not in start:
            return hashlib.sha256(start.replace(b"\r\n", b"\n")).hexdigest()
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_setting(name: str, value: str) -> bool:
    """PROMPT_KEY=friendly and MAX_TOKEN=200 decide answers, though they are named like credentials."""
    return not is_credential(name) or bool(_MAY_BE_A_SETTING.fullmatch(f"{name}={value}"))


def differences(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def _mentioned(source: bytes, names: set[str]) -> set[str]:
    source += b"".join(read for library, read in _READ_BY_LIBRARIES.items() if library in source)
    if b"BaseSettings" in source:  # pydantic fills the field `model_name` from MODEL_NAME
        source = source.upper()
    prefixes, spelt = tuple(_PREFIX.findall(source)), {name: os.fsencode(name) for name in names}
    return {
        name
        for name, word in spelt.items()
        if word.startswith(prefixes) or (word in source and re.search(rb"\b%s\b" % re.escape(word), source))
    }


def code_files(settings: System, root: Path, env: Mapping[str, str] = os.environ) -> set[Path]:
    """The files that a function or a command names, and the project's modules that those import."""
    listed = (root / folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder)
    bases = [root, root / "src", *(folder for folder in listed if root in folder.parents)]
    if settings.python:
        place = settings.python.rpartition(":")[0]
        pending = [root / place] if place.endswith(".py") else list(_module_files(place, bases))
    else:
        from casewatch.systems.command import arguments

        words = arguments(settings.command or [])
        names = {part for word in words for part in (word, word.rpartition("=")[2], *word.split())}
        pending = [root / name for name in names if os.path.isfile(root / name) and not _is_interpreter(name)]
        modules = (name for flag, name in itertools.pairwise(words) if flag == "-m" and "/" not in name)
        pending += [file for name in modules for file in _module_files(f"{name}.__main__", bases)]
    # The application may be installed from any folder above its files.
    bases += [folder for path in pending for folder in path.parents if folder == path.parent or root in folder.parents]
    bases = list(dict.fromkeys(bases))
    pending += [init for path in pending for init in _packages_above(path, root)]
    found: set[Path] = set()
    while pending:
        if (path := pending.pop()) not in found and path.is_file():
            found.add(path)
            pending += _imports(path, bases) if path.suffix == ".py" else _script_imports(path)
    return found


def _script_imports(path: Path) -> Iterator[Path]:
    """What JavaScript or TypeScript imports by a relative path, which may lack its extension or have another."""
    for name in _SCRIPT_IMPORT.findall(path.read_bytes()) if path.suffix in _SCRIPTS else ():
        named = os.path.normpath(path.parent / os.fsdecode(name))
        stems = (named.removesuffix(".js"), os.path.join(named, "index"))
        files = (named, f"{named}.json", *(stem + suffix for stem in stems for suffix in _SCRIPTS))
        yield from map(Path, filter(os.path.isfile, files))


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
