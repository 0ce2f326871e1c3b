"""The clients that need no install. `make check-data` runs all the others."""

import shutil

import pytest
from clients import Client
from clients.story import check_client

QUICK = [
    Client("", "with_openai.py", "answer", "chat"),
    Client("", "with_openai.py", "answer_async", "chat"),
    Client("", "with_openai.py", "answer_streamed", "chat", streams=True),
    Client("", "with_openai.py", "answer_responses", "responses"),
    Client("", "with_fetch.mjs", "answer", "chat"),
]


@pytest.mark.parametrize("client", QUICK, ids=lambda client: client.name)
def test_a_client_pays_once_and_shows_its_steps(project, client):
    if client.is_node and not shutil.which("node"):
        pytest.skip("needs Node")
    check_client(project, client)
