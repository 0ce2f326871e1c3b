"""Values as readable YAML that casewatch reads back unchanged."""

import io
import posixpath
import re
import sys
from collections.abc import Iterator

import msgspec
import yaml
from yaml.emitter import Emitter, ScalarAnalysis

from casewatch.core.values import Json, as_text, digest, encode, is_number
from casewatch.formats.yaml_text import plain_value

_YAML_1_1 = yaml.resolver.Resolver()


class _Emitter(Emitter):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)  # a list stands indented under its key, as people write it

    def analyze_scalar(self, scalar: str) -> ScalarAnalysis:
        analysis: ScalarAnalysis = super().analyze_scalar(scalar)
        analysis.allow_block = _fits_a_block(scalar)  # PyYAML would give up at a tab or a trailing space
        return analysis


def _fits_a_block(text: str) -> bool:
    return "\n" in text.strip() and _is_legible(text.replace("\n", "").replace("\t", "")) and text[0] != "\t"


def _is_legible(text: str) -> bool:
    """Hard spaces, and the joiners of emoji and of Persian, are ordinary text and need no escape."""
    return re.sub("[\xa0\u202f\u3000\u200c\u200d]", "", text).isprintable()


def _text(text: str) -> yaml.ScalarEvent:
    # `no` and `007` are quoted too, so that editors and other YAML readers agree with ours.
    plain = plain_value(text) is text and _YAML_1_1.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")
    style = "|" if _fits_a_block(text) else None if _is_legible(text) else '"'
    return yaml.ScalarEvent(None, None, (plain, True), text, style=style)


def _events(value: Json, one_line: bool = False) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in value.items():
            yield _text(key)
            yield from _events(item, one_line=key == "tags")
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=one_line)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    else:
        yield _text(value) if isinstance(value, str) else yaml.ScalarEvent(None, None, (True, True), as_text(value))


def yaml_text(value: Json) -> str:
    stream = io.StringIO()
    emitter = _Emitter(stream, allow_unicode=True, width=sys.maxsize)
    opening, ending = (yaml.StreamStartEvent(), yaml.DocumentStartEvent()), (yaml.DocumentEndEvent(),)
    for event in (*opening, *_events(value), *ending, yaml.StreamEndEvent()):
        emitter.emit(event)
    return stream.getvalue()


def case_files(file: str, fields: dict[str, Json]) -> dict[str, bytes]:
    """The case's file, and a JSON file for each rare value that the YAML of a case cannot spell.

    Those are data shaped like `{file: path}`, extreme numbers, and an input that is just true or false.
    """
    files = {}

    def aside(value: Json) -> Json:
        name = "/".join([*file.split("/")[:2], "_values", f"{digest(value)}.json"])
        files[name] = msgspec.json.format(encode(value)) + b"\n"
        return {"file": posixpath.relpath(name, posixpath.dirname(file))}

    def spellable(value: Json) -> Json:
        if isinstance(value, list):
            return [spellable(item) for item in value]
        if isinstance(value, dict):
            if len(value) == 1 and isinstance(value.get("file"), str):
                return aside(value)
            return {key: spellable(item) for key, item in value.items()}
        return aside(value) if is_number(value) and not is_number(plain_value(as_text(value))) else value

    written = {key: spellable(value) for key, value in fields.items()}
    if isinstance(written.get("input"), bool):
        written["input"] = aside(written["input"])
    return {file: yaml_text(written).encode(), **files}
