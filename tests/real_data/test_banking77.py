"""BANKING77 (PolyAI, CC BY 4.0): 3,080 customer questions, one file a case."""

import csv
import json
from collections import Counter

CLASSIFIER = """
import json, math, re
from collections import Counter
INTENTS = {name: set(name.lower().strip("?").split("_")) for name in json.load(open(INTENT_FILE))}
SPREAD = Counter(word for words in INTENTS.values() for word in words)
def answer(text):
    said = {word[:5] for word in re.findall("[a-z]+", text.lower())}
    def fit(name):
        return sum(1 / SPREAD[w] for w in sorted(INTENTS[name]) if w[:5] in said) / math.sqrt(len(INTENTS[name]))
    return max(INTENTS, key=fit)
"""


def test_scores_by_tag_equal_a_direct_count(project, shared):
    folder = shared / "data/banking77"
    source = f"INTENT_FILE = {str(folder / 'categories.json')!r}\n{CLASSIFIER}"
    project.python_suite(source, gate={"threshold": 0.2})
    with (folder / "test.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(rows):
        text = json.dumps(row["text"], ensure_ascii=False)
        project.write(f"evals/s/{row['category']}/{number}.yaml", f"input: {text}\nexact: {row['category']}\n")
    classifier = {}
    exec(source, classifier)
    right = Counter(row["category"].lower() for row in rows if classifier["answer"](row["text"]) == row["category"])

    done = project.run()

    print(f"{done.suite['passed']} of {done.suite['total']}")
    assert (done.code, done.suite["total"], len(done.suite["tags"])) == (0, 3080, 77)
    assert done.suite["passed"] == right.total()
    for name, tag in done.suite["tags"].items():
        assert (tag["passed"], tag["total"], tag["score"]) == (right[name], 40, right[name] / 40)
