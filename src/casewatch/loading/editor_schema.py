"""JSON Schemas for editors, made from the types that loading validates against."""

import msgspec

from casewatch.checks import KINDS
from casewatch.core.settings import CaseFile, SuiteFile, TurnFile
from casewatch.core.values import Json
from casewatch.loading.expectations import COMMON_OPTIONS


def editor_schema(kind: type[CaseFile] | type[SuiteFile]) -> Json:
    schema = msgspec.json.schema(kind)
    names = [f"{prefix}{name}" for name in KINDS for prefix in ("", "not_")]
    options = {name: msgspec.json.schema(wanted) for check in KINDS.values() for name, wanted in check.options.items()}
    ranked = f"^(not_)?({'|'.join(name for name, check in KINDS.items() if 'k' in check.options)})@[1-9][0-9]*$"
    keys: Json = {name: {} for name in (*names, *COMMON_OPTIONS)} | options
    mapping = {"type": "object", "properties": keys, "patternProperties": {ranked: {}}, "additionalProperties": False}
    schema["$defs"]["Check"] = {"anyOf": [{"enum": names}, {"type": "string", "pattern": ranked}, mapping]}
    check = {"$ref": "#/$defs/Check"}
    top = schema["$defs"][kind.__name__]
    top["properties"]["assert"]["anyOf"] = [{"type": "array", "items": check}, check]
    if kind is CaseFile:
        top["anyOf"] = [{"required": [key]} for key in ("input", "turns", "user")]
        keys = {key: top["properties"][key] for key in TurnFile.__struct_encode_fields__}
        turn = {"properties": keys, "required": ["input"], "additionalProperties": False}  # text passes too
        top["properties"]["turns"] |= {"type": "array", "items": turn}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
