import json
from types import SimpleNamespace

import pytest

from casewatch.cli import main


class Desk:
    """A folder of contracts and results, and the real command line run in it."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys

    def write(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / name).write_text(text, encoding="utf-8", newline="")
        return name

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def contract(self, *rules, file="contract.json", eval_name="desk", action="block", **keys):
        """A rule is a mapping, or words: "score >= 0.8", "score >= previous" or "score >= main 0.05"."""
        required = [{"name": eval_name, "rules": [self.rule(one) for one in rules]}] if rules else []
        base = {"version": 1, "name": "gate", "required_evals": required, "on_violation": {"action": action}}
        return self.write(file, base | keys)

    @staticmethod
    def rule(words, **keys):
        if isinstance(words, dict):
            return words
        metric, operator, reference, *delta = words.split()
        if reference in ("previous", "main"):
            keys |= {"baseline": reference, **({"max_delta": float(delta[0])} if delta else {})}
        else:
            keys |= {"baseline": "fixed", "threshold": float(reference)}
        return {"metric": metric, "operator": operator, **keys}

    def results(self, file="results.json", eval_name="desk", **metrics):
        return self.write(file, {"evalName": eval_name, "metrics": metrics})

    def run(self, words, *more):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *more])
        out, err = self.capsys.readouterr()
        document = json.loads(out) if "--json" in words else None
        return SimpleNamespace(code=stop.value.code, out=out, err=err, json=document)

    def check(self, more="", results="results.json"):
        done = self.run(f"check -c contract.json -e {results} --json {more}")
        done.violations = [(one["rule"]["metric"], one["actualValue"]) for one in done.json["violations"]]
        return done


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path, capsys)
