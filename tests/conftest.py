import pytest
from hypothesis import settings
from model_server import ModelServer
from projects import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my café [1]"  # every test meets a space, an accent and a glob
    root.mkdir()
    return Project(root)


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.stop()
