"""Seeded cases: 40% exact, 40% three assertions and 20% a rubric of three criteria; inputs near 300 characters."""

import json
import random

import yaml

WORDS = "refund parcel invoice late broken address card account order return please help week paid twice wrong".split()  # noqa: SIM905
CRITERIA = ["Names the order", "Says where the parcel is", "Is polite"]


def cases(count, seed=1):
    draw = random.Random(seed)
    for number in range(count):
        case = {"input": f"Order {number} " + " ".join(draw.choices(WORDS, k=45)), "tags": [f"tag{draw.randrange(12)}"]}
        if number % 5 < 2:
            case["exact"] = f"Order {number} is on its way."
        elif number % 5 < 4:
            case["assert"] = [{"contains": f"Order {number}"}, {"not_contains": "guaranteed"}, {"regex": r"\d+ is on"}]
        else:
            case["rubric"] = CRITERIA
        yield case


def write_files(folder, documents):
    folder.mkdir(parents=True)
    for number, document in enumerate(documents):
        (folder / f"case{number:06}.yaml").write_text(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False))


def write_suite(root, documents, url, **settings):
    """A casewatch project. By default the system and the grader are the model at `url`."""
    write_files(root / "evals/bench", documents)
    model = {"openai": {"model": "gpt-4o-mini", "base_url": url}}
    settings = {"system": model, "grader": model, "concurrency": 32, **settings}
    (root / "evals/bench/_suite.yaml").write_text(json.dumps(settings))
