"""IFEval's instructions as assertions on GPT-4's answers, against the verdicts of its authors' checker."""

import json
import re
from collections import Counter

ASSERTIONS = {
    "punctuation:no_comma": lambda _: [{"not_contains": ","}],
    "keywords:forbidden_words": lambda given: [
        {"not_regex": rf"(?i)\b({'|'.join(map(re.escape, given['forbidden_words']))})\b"}
    ],
    "keywords:existence": lambda given: [{"contains": given["keywords"]}],
    "keywords:frequency": lambda given: [
        {
            "regex"
            if given["relation"] == "at least"
            else "not_regex": rf"(?is)\A(?>.*?{re.escape(given['keyword'].strip())}){{{given['frequency']}}}"
        }
    ],
    "detectable_format:json_format": lambda _: ["json"],
    "detectable_format:title": lambda _: [{"regex": r"<<[^\n]*[^\s<>][^\n]*>>"}],
    "startend:quotation": lambda _: [{"starts_with": '"'}, {"ends_with": '"'}],
    "startend:end_checker": lambda given: [{"ends_with": given["end_phrase"]}],
    "length_constraints:number_words": lambda given: [
        {"words": {"min": given["num_words"]} if given["relation"] == "at least" else {"max": given["num_words"] - 1}}
    ],
}
# `words` counts what spaces divide. The authors count runs of letters and digits, so "it's" is two words for them,
# which lifts these two answers (584 and 392 words) over their minimums of 600 and 400.
DIFFERING = dict.fromkeys(("19.0", "2246.0"), "length_constraints:number_words")


def test_assertions_agree_with_the_recorded_verdicts(project, shared):
    cases, answers, recorded = [], [], {}
    for row in map(json.loads, (shared / "data/ifeval/gpt4.jsonl").read_text().strip().split("\n")):
        instructions = zip(row["instruction_id_list"], row["kwargs"], row["strict"], strict=True)
        for number, (kind, given, verdict) in enumerate(instructions):
            if kind in ASSERTIONS:
                name = f"{row['key']}.{number}"
                cases.append({"id": name, "input": row["prompt"], "tags": kind, "assert": ASSERTIONS[kind](given)})
                answers.append({"id": name, "output": row["response"]})
                recorded[name] = "pass" if verdict else "fail"
    project.write("evals/s/rows.jsonl", "\n".join(map(json.dumps, cases)))
    project.write("answers.jsonl", "\n".join(map(json.dumps, answers)))
    project.suite(system={"replay": "answers.jsonl"})

    done = project.run()

    assert done.statuses.keys() == recorded.keys()
    assert {tag: scores["total"] for tag, scores in done.suite["tags"].items()} == Counter(c["tags"] for c in cases)
    differing = {name: case["tags"][0] for name, case in done.cases.items() if case["status"] != recorded[name]}
    assert differing == DIFFERING
