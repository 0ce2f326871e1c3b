"""Checks against public data that is not in this repository. `make check-data DATA=folder` runs them."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and contract-cases/."""
    folder = Path(os.environ.get("CASEWATCH_DATA", Path(__file__).parents[3] / "shared"))
    assert (folder / "data").is_dir(), f"no data/ in {folder}; name the folder with DATA="
    return folder
