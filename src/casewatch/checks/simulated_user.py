"""A model that plays the user: it is shown its goal and the conversation, and writes the next message."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from casewatch.calls.callers import Callers
from casewatch.checks.templates import render
from casewatch.core.dialogue import write_transcript
from casewatch.core.model import Case, Reply, Request
from casewatch.core.redaction import excerpt
from casewatch.core.results import Turn
from casewatch.formats.json_paths import output_object
from casewatch.systems import CallError
from casewatch.systems.failures import find_failure

DONE = "[DONE]"
_DONE = re.compile(r"[*`]*\[ ?DONE ?\][*`.]*|\ADONE\.?\Z", re.IGNORECASE)
_OWN_LABEL = re.compile(r"\A\s*\**user\**:\**", re.IGNORECASE)
_OTHERS_LABEL = re.compile(r"^\**assistant\**:", re.IGNORECASE | re.MULTILINE)


class Message(NamedTuple):
    text: str
    is_last: bool  # "Yes, go ahead. [DONE]" is still sent


def template_fault(template: str) -> tuple[str, int | None] | None:
    import jinja2

    try:
        render(template, {"conversation": None}, goal="")
        prompt = render(template, {"conversation": "[conversation]"}, goal="[goal]")
    except jinja2.TemplateError as error:
        return f"is not a usable template: {error}", getattr(error, "lineno", None)
    if not all(part in prompt for part in ("[goal]", "[conversation]", DONE)):
        return f"must show the model {{{{ goal }}}} and {{{{ conversation }}}}, and say when to write {DONE}", None
    return None


async def write_message(case: Case, turns: Sequence[Turn], callers: Callers, trial: int) -> Message:
    assert case.user and callers.user  # loading has checked
    data = {"conversation": write_transcript(turns, with_tools=False) or None}
    prompt = render(callers.suite.user_prompt, data, goal=case.user.goal)

    def validate(reply: Reply) -> None:
        message = _read_message(reply.output)
        if not message.text and not (message.is_last and turns):
            raise CallError(f"it had nothing to say: {excerpt(reply.output, 300)}")
        if (found := output_object(reply.output)) and find_failure(found):
            raise CallError(f"the reply holds an error, not a message: {excerpt(reply.output, 300)}")

    message = _read_message((await callers.user(Request(case.id, prompt, trial), validate)).output)
    return message if turns else message._replace(is_last=False)  # nobody is done before the first reply


def _read_message(output: str) -> Message:
    """A model may copy the transcript's labels, and go on to make up the other side."""
    own = _OTHERS_LABEL.split(_OWN_LABEL.sub("", output), maxsplit=1)[0].strip()
    text, marks = _DONE.subn("", own)
    return Message(text.strip(), bool(marks))
