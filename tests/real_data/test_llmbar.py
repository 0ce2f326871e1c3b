"""`calibrate` on LLMBar's human preferences and recorded judges (Zeng and others, ICLR 2024)."""

import pytest


def calibrated(project, shared, *conditions):
    where = [word for condition in conditions for word in ("--where", condition)]
    file = shared / "data/llmbar/verdicts.csv"
    return project.casewatch("calibrate", "--verdicts", file, "--pass", "1", "--fail", "2", *where, "--json")


@pytest.mark.parametrize(
    ("judge", "agreed", "kappa", "natural", "code"),
    [
        ("GPT-4", 347, 0.6565, 0.8977, 0),
        ("PaLM2", 285, 0.3670, 0.5618, 0),
        ("ChatGPT", 170, -0.1837, 0.6025, 1),
        ("LLaMA2", 185, -0.1138, 0.5732, 1),
    ],
)
def test_kappa_is_what_scikit_learn_gives(project, shared, judge, agreed, kappa, natural, code):
    done = calibrated(project, shared, f"judge={judge}")

    assert (done.code, done.json["labels"], done.json["agreed"]) == (code, 419, agreed)
    assert round(done.json["kappa"], 4) == kappa
    assert round(calibrated(project, shared, f"judge={judge}", "subset=Natural").json["kappa"], 4) == natural


def test_the_rates_and_the_correction(project, shared):
    found = calibrated(project, shared, "judge=GPT-4").json

    assert (found["tpr"], found["tnr"], len(found["disagreements"])) == (175 / 206, 172 / 213, 72)
    assert found["pass_rate"]["corrected"] == pytest.approx(206 / 419)  # every row is labelled, so it is people's own
