"""Contracts, on cases recorded from Geval and on promptfoo's own example outputs."""

import json
import shutil
import subprocess
import sys

import pytest

from casewatch.contracts import load_results


def test_every_conformance_case_holds(shared, tmp_path):
    folders = sorted(path.parent for path in (shared / "contract-cases").glob("*/expected.json"))
    assert folders
    for folder in folders:
        expected = json.loads((folder / "expected.json").read_text())
        command = [sys.executable, "-m", "casewatch", *expected["args"], "--json"]
        done = subprocess.run(command, cwd=shutil.copytree(folder, tmp_path / folder.name), capture_output=True)
        document = json.loads(done.stdout)
        assert (done.returncode, document["status"]) == (expected["exit_code"], expected["status"]), folder.name
        violations = [
            {"eval": one["evalName"], "metric": one["rule"]["metric"], "actual": one["actualValue"]}
            for one in document["violations"]
        ]
        assert violations == [pytest.approx(one, abs=1e-9) for one in expected["violations"]], folder.name


@pytest.mark.parametrize(("name", "total"), [("v1-simple-test", 4), ("v2-replicate", 10), ("v3-simple-cli", 8)])
def test_promptfoo_outputs_give_their_own_pass_rate(shared, name, total):
    path = shared / "data/promptfoo/outputs" / f"{name}.json"
    document = json.loads(path.read_text())
    stats = document.get("stats") or document["results"]["stats"]
    (result,) = load_results(path)
    assert result.metrics["total_tests"] == total
    assert result.metrics["pass_rate"] == stats["successes"] / (stats["successes"] + stats["failures"])
