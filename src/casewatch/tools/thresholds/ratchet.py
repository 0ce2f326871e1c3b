"""`ratchet`: the threshold that recent runs support, and `_suite.yaml` with nothing else changed."""

import codecs
import math
from collections.abc import Sequence
from contextlib import suppress

import yaml
from msgspec import Struct

from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import decode
from casewatch.core.model import Suite
from casewatch.core.rules import EPSILON
from casewatch.core.values import encode
from casewatch.formats.yaml_text import parse_yaml, plain_value
from casewatch.history.trends import Listed

RUNS = 4


class Proposal(Struct, frozen=True, kw_only=True):
    suite: str
    file: str
    current: float | None
    supported: float  # the lowest score, less the margin
    threshold: float | None  # as it will stand
    changed: bool
    lowest: float
    runs: list[Listed]  # the evidence, newest first
    score: float  # in the last run of the present files
    total: int
    more_failures: int  # that the threshold allows beyond that run's; below 0, that run would be blocked


def propose(suite: Suite, sound: Sequence[Listed], digest: str, margin: float) -> Proposal | None:
    """`sound` has the present system's complete, error-free runs, newest first. None if none is of these files."""
    present = next((run for run in sound if run.digest == digest), None)
    if not present:
        return None
    runs = ([run for run in sound if run.fresh] or list(sound))[:RUNS]
    if all(run.digest != digest for run in runs):  # those may be of easier cases than the suite has now
        runs = sorted([present, *runs], key=lambda run: run.started, reverse=True)
    lowest = min(run.score for run in runs)
    supported = max(math.floor(round((lowest - margin) * 1000, 7)), 0) / 1000
    current = suite.gate.threshold
    changed = supported > (current or 0)  # a threshold of 0 would gate nothing
    threshold = supported if changed else current
    slack = present.score - (suite.gate.minimum if threshold is None else threshold)
    return Proposal(
        suite=suite.name,
        file=f"{suite.folder}/_suite.yaml",
        current=current,
        supported=supported,
        threshold=threshold,
        changed=changed,
        lowest=lowest,
        runs=runs,
        score=present.score,
        total=present.total,
        more_failures=math.floor((slack + EPSILON) * present.total),
    )


def with_threshold(data: bytes, name: str, threshold: float) -> bytes:
    """The file with this threshold. Raises UsageError unless it loads with that, and all else as it was."""
    text = decode(data, name)
    value = parse_yaml(text, name)[0]
    gate = value.get("gate") or {}
    old = gate.get("threshold")
    spelt = f"{threshold * 100:g}%" if str(old).strip().endswith("%") else f"{threshold:g}"
    if "${" not in str(old):
        edited = _edited(text, spelt)
        with suppress(UsageError):
            found, problems = parse_yaml(edited, name)
            # Without its threshold, since the order of keys counts elsewhere, and quotes may surround this one.
            written = found["gate"].pop("threshold", None)
            rest = value | {"gate": {key: item for key, item in gate.items() if key != "threshold"}}
            if not problems and written in (spelt, plain_value(spelt)) and encode(found) == encode(rest):
                return codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8) + edited.encode()
    fault = "the threshold comes from a variable or an anchor, or cannot be changed alone"
    raise UsageError(Problem(f"{fault}; set it to {spelt} by hand", name))


def _edited(text: str, spelt: str) -> str:
    root = next(node for node in yaml.compose_all(text, yaml.CBaseLoader) if isinstance(node, yaml.MappingNode))
    newline = "\r\n" if "\r\n" in text else "\n"
    margin = " " * root.value[0][0].start_mark.column
    step = next((" " * child.start_mark.column for _, child in root.value if _is_block(child)), margin + "  ")
    quote = '"' if root.value[0][0].style == '"' else ""  # a file that is JSON stays JSON
    entry = f"{quote}threshold{quote}: {spelt}"

    def put(start: int, end: int, new: str) -> str:
        return text[:start] + new + text[end:]

    def below(index: int, *lines: str) -> str:
        """After the line that holds `index`, so that a comment there stays with its key."""
        end = text.find(newline, index)
        end = len(text) if end < 0 else end
        return put(end, end, "".join(newline + line for line in lines))

    def assign(node: yaml.Node, new: str) -> str:
        start, end = node.start_mark.index, node.end_mark.index
        return put(start, end, new if end > start or text[start - 1] == " " else f" {new}")

    gate_key, gate = _child(root, "gate")
    if gate_key is None or gate is None:
        if root.flow_style:
            end = root.value[-1][1].end_mark.index
            return put(end, end, f", {quote}gate{quote}: {{{entry}}}")
        return below(len(text[: root.end_mark.index].rstrip("\r\n")), f"{margin}gate:", step + entry)
    if not isinstance(gate, yaml.MappingNode):
        if gate.value or root.flow_style:  # it says `null`
            return assign(gate, f"{{{entry}}}")
        return below(gate_key.end_mark.index, step + entry)
    if node := _child(gate, "threshold")[1]:
        marks = style if (style := getattr(node, "style", "")) in ("'", '"') else ""
        return assign(node, marks + spelt + marks)
    if gate.flow_style:
        start = text.index("{", gate.start_mark.index) + 1
        return put(start, start, entry + ", " * bool(gate.value))
    return below(gate_key.end_mark.index, " " * gate.value[0][0].start_mark.column + entry)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and not node.flow_style


def _child(mapping: yaml.MappingNode, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    return next(((key, child) for key, child in mapping.value if key.value == name), (None, None))
