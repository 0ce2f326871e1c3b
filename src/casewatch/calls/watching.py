"""The files that `watch` patterns stand for."""

import os
from collections.abc import Iterator
from pathlib import Path

from casewatch.core.errors import UsageError

_NEVER = {".git", ".casewatch", ".venv", "node_modules", "__pycache__", ".DS_Store", ".env"}


def watched(patterns: list[str], root: Path) -> set[Path]:
    """A pattern that starts with ! takes files out again."""
    files: set[Path] = set()
    for pattern in patterns:
        if not pattern.startswith("!"):
            if not (found := set(_matches(pattern, root))):
                raise UsageError(f'the `watch` pattern "{pattern}" matches no file; paths start at the project root')
            files |= found
    files.difference_update(*(_matches(pattern[1:], root) for pattern in patterns if pattern.startswith("!")))
    if patterns and not files:
        raise UsageError("`watch` is left with no file; list those that decide the answers, or remove it")
    return files


def _matches(pattern: str, root: Path) -> Iterator[Path]:
    import glob

    plain = pattern.removesuffix("/**")  # a folder stands for all that is in it, so it need not be walked twice
    names = [plain] if (root / plain).exists() else glob.glob(plain, root_dir=root, recursive=True)
    return (file for name in names if _NEVER.isdisjoint(Path(name).parts) for file in _files(root / name, root))


def _files(path: Path, root: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        here, real = Path(folder), os.path.realpath(folder)
        if here == root / "reports" or "pyvenv.cfg" in names or real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - _NEVER)
        yield from (here / name for name in names if name not in _NEVER and (here / name).is_file())
