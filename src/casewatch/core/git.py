"""The one place that starts git."""

import os
import subprocess
from pathlib import Path

from casewatch.core.errors import UsageError


def run_git(folder: Path, *arguments: str, given: bytes = b"", timeout: float | None = None) -> bytes:
    """What git prints, with `given` on its stdin. Raises UsageError with git's own message."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=given, capture_output=True, timeout=timeout, check=False
        )
    except OSError as error:
        raise UsageError(f"git cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"git timed out after {timeout:g} seconds") from None
    if done.returncode:
        raise UsageError(done.stderr.decode(errors="replace").strip() or f"git exited with {done.returncode}")
    return done.stdout


def ask_git(folder: Path, *arguments: str) -> str:
    """What git prints, without the last newline; "" where git is missing or fails."""
    try:
        return os.fsdecode(run_git(folder, *arguments)).removesuffix("\n")
    except UsageError:
        return ""
