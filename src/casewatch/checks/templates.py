"""The templates in grader_prompts/."""

from functools import cache
from typing import TYPE_CHECKING

from casewatch.core.values import Json, as_text, digest

if TYPE_CHECKING:
    import jinja2


@cache
def _compile(text: str) -> "jinja2.Template":
    import jinja2

    class Absent(jinja2.StrictUndefined):
        """`{% if context %}` may ask about what is absent; `{{ context }}` may not print it."""

        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    environment = jinja2.Environment(undefined=Absent, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    return environment.from_string(text)


def render(template: str, data: dict[str, Json], **instructions: object) -> str:
    """The template gets each piece of data already fenced, so that no template can let it pass for instructions.

    The fence is a hash of what it holds, which the text inside therefore cannot contain.
    """
    texts = {name: None if value is None else as_text(value) for name, value in data.items()}
    fence = digest(texts)[:12]
    blocks = {name: f"<{name}-{fence}>\n{text}\n</{name}-{fence}>" for name, text in texts.items() if text is not None}
    return _compile(template).render(blocks, fence=fence, **instructions)
