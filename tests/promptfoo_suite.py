"""Model-written promptfoo tests that use every mapped assertion, each with the verdict that promptfoo gives.

The model gives back what stands between the brackets of its prompt.
"""

import json

from model_server import Raw, verdicts

SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}}
FENCED = '```json\n{"a": 1}\n```'
# type, value, an output that passes, and outputs that fail
ROWS = [
    ("equals", "Paris", "Paris", "paris", "Paris\n"),
    ("equals", 42, "42", "42.0"),
    ("equals", {"a": "x"}, '{ "a": "x" }', '{"a": "x "}', '```\n{"a": "x"}\n```'),
    ("not-equals", "no", "no ", "no"),
    ("contains", "{{ city }}", "in Rome", "in rome"),
    ("not-contains", "Rome", "rome", "Rome"),
    ("icontains", "ROME", "in rome", "in Paris"),
    ("not-icontains", "ROME", "Paris", "rome"),
    ("contains-all", ["a", "B"], "B a", "b a"),
    ("not-contains-all", ["a.", "b"], "a. only", "b\na."),
    ("contains-any", "x, Y", "Y", "y"),
    ("not-contains-any", ["x", "y"], "X", "y"),
    ("icontains-all", ["a", "B"], "b A", "b"),
    ("icontains-any", ["x", "Y"], "y", "z"),
    ("starts-with", "Yes (", "Yes (1)", " Yes (1)", "yes (1)"),
    ("not-starts-with", "No", " No", "No."),
    ("regex", r"^\d{2}[\w$]$", "12$", "12a\n", "١٢a", "12é"),
    ("not-regex", r"\bcaf\b", "cafe", "café"),
    ("is-json", None, '{"a": 1}', FENCED, "{a: 1}"),
    ("is-json", SCHEMA, '{"a": 1}', '{"a": "1"}'),
    ("not-is-json", None, "plain", "[1]"),
    ("contains-json", SCHEMA, 'So: {"a": 1, "b": {"c": 2}}.', 'So: {"b": 1}', "none"),
    ("word-count", {"max": 2}, "one  two", "one two three"),
    ("not-word-count", 1, "one two", "one"),
    ("llm-rubric", "Says sorry", "so sorry", "go away"),
    ("similar", "north", "north-east", "east"),
    ("similar:cosine", "east", "east", "north"),
]
VECTORS = {"north": [1, 0], "north-east": [0.9, 0.2], "east": [0, 1]}


def cases():
    """Each test, and whether it passes."""
    for kind, value, *outputs in ROWS:
        for number, output in enumerate(outputs):
            yield (
                {"vars": {"say": output + "|"}, "assert": [{"type": kind} | ({"value": value} if value else {})]},
                not number,
            )
    for kind, limit, passes in [
        ("latency", 60000, True),
        ("latency", 0, False),
        ("cost", 1, True),
        ("cost", 1e-9, False),
    ]:
        yield {"vars": {"say": "a|"}, "assert": [{"type": kind, "threshold": limit}]}, passes
    wrong, right = {"type": "contains", "value": "z"}, {"type": "contains", "value": "Rome"}
    yield {"vars": {"say": "Rome|"}, "assert": [wrong | {"weight": 0}, right | {"weight": 3}]}, True
    yield {"vars": {"say": "Rome|"}, "assert": [{"type": "assert-set", "assert": [right, wrong]}]}, False
    yield (
        {"vars": {"say": "{{ city }} {{ city | upper }}|"}, "assert": [{"type": "equals", "value": "Rome ROME"}]},
        True,
    )
    yield {"vars": {"say": "{{ nobody }}|"}, "assert": [{"type": "contains", "value": "nobody"}]}, True
    yield {"vars": {"say": "forbidden Rome|"}, "assert": [right]}, False


def config(server):
    """Also scripts the server. Each test's description is its number."""

    def answer(seen):
        if seen.path.endswith("/embeddings"):
            data = [{"embedding": VECTORS[seen.body["input"]]}]
            return Raw({"data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}})
        if not seen.text.startswith("Say ["):  # promptfoo's grader
            passed = "so sorry" in seen.text
            return json.dumps({"pass": passed, "score": int(passed), "reason": "as it says"})
        return seen.text.removeprefix("Say [").removesuffix("|]")

    server.answer, server.served_as = answer, "gpt-4o-mini"
    server.grade = lambda seen: verdicts("so sorry" in seen.graded)
    return {
        "prompts": ["Say [{{ say }}]"],
        "providers": [{"id": "openai:chat:gpt-4o-mini", "config": {"apiBaseUrl": server.url, "seed": 7}}],
        "defaultTest": {"vars": {"city": "Rome"}, "assert": [{"type": "not-contains", "value": "forbidden"}]},
        "tests": [test | {"description": str(number)} for number, (test, _) in enumerate(cases())],
    }


def our_verdicts(project, server):
    """Imports promptfooconfig.yaml and runs it. Whether each test passes, in order."""
    imported = project.casewatch("import", "promptfooconfig.yaml", "--json")
    assert imported.code == 0 and not imported.json["drafts"], imported.text
    ran = project.run(env={"OPENAI_BASE_URL": server.url})
    assert ran.suite["errors"] == 0, ran.json["reasons"]
    return [case["status"] == "pass" for case in sorted(ran.cases.values(), key=lambda case: int(case["notes"]))]
