"""What `understand` takes from source code, and what it keeps to itself."""

import pytest

from casewatch.core.errors import UsageError
from casewatch.tools.evalgate.scan.code import python_code
from casewatch.tools.evalgate.scan.product import make_guesses
from casewatch.tools.evalgate.scan.reading import SourceFiles, short
from casewatch.tools.evalgate.scan.survey import survey


def test_a_raw_response_is_a_call_and_a_tokenizer_is_no_model():
    text = "tokenizer_model = 'gpt-4'\ntokens(x, model='gpt-4')\nc.responses.with_raw_response.create(model='gpt-5')"

    assert [(one.line, one.kind) for one in python_code("a.py", text)[0]] == [(3, "model"), (3, "model_call")]


def test_a_key_in_a_route_reaches_no_guess_and_a_prompt_is_cited_where_it_starts(tmp_path):
    key = "a1" * 20
    (tmp_path / "app.py").write_text(f"@app.post('/chat/{key}')\ndef hook():\n    ai.responses.create()\n")
    (tmp_path / "prompt.txt").write_text("\n\nBe brief.\n")

    found = survey(SourceFiles(tmp_path))

    assert key not in repr((found.observed, make_guesses(found, {})))
    assert {one.kind: one.line for one in found.observed} == {"route": 1, "model_call": 3, "prompt": 3}


@pytest.mark.parametrize("text", ["Bearer hunter2hunter2", "pwd=hunter2", "AKIA" + "HUNTER22" * 2])
def test_what_looks_like_a_key_is_masked(text):
    assert short(f"Send {text} first") == "Send [redacted] first"


def test_where_git_fails_nothing_is_read(tmp_path):
    (tmp_path / ".git").write_text("damaged")

    with pytest.raises(UsageError, match="which files are ignored"):
        SourceFiles(tmp_path)
