"""A change cannot hide a regression from the guard, and an ordinary one needs no approval."""

import hashlib
import os
import shutil

import pytest
from projects import Project

from casewatch.core.project import find_project
from casewatch.gate.guard import find_weakenings
from casewatch.loading.selection import read_targets
from casewatch.loading.suites import load_suites
from casewatch.loading.tree import Commit
from casewatch.runner.base_check import _changed_judges, load_base


def at_base(project):
    """The old suites, the reasons found on reading them, and the present suites."""
    found = find_project(project.root)
    olds, reasons = load_base(found, Commit(found.root, "main"), read_targets(found, ()), {})
    return olds, [reason.message for reason in reasons], {suite.name: suite for suite in load_suites(found)}


@pytest.fixture
def inner(project):
    """A project in a folder of its repository."""
    inner = Project(project.root / "services/bot")
    inner.python_suite()
    inner.case("a", input="a", exact="a")
    return inner


def test_the_base_is_read_as_a_checkout_shows_it(project, inner):
    project.write("common/cases/b.yaml", "input: {file: ../../../letters/one.txt}\nexact: |\n  b\n  c\n")
    project.write("common/cases/node_modules/x/package.json", "{}")
    inner.write("data/one.txt", "Dear\nbot")
    (inner.root / "letters").symlink_to("data")
    (inner.root / "evals").rename(inner.root / "checks")
    (inner.root / "evals").symlink_to("checks")
    (project.root / "latest").symlink_to("common")
    (inner.root / "evals/s/shared").symlink_to("../../../../latest/cases")
    project.commit()
    for file in (project.root / "common/cases/b.yaml", inner.root / "data/one.txt"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

    olds, reasons, news = at_base(inner)

    assert (olds, reasons) == (news, [])
    assert [case.id for case in olds["s"].cases] == ["a", "shared/b"]


def test_moving_the_project_is_held_and_starting_one_is_not(project, inner):
    project.commit()
    second = Project(project.root / "second")
    shutil.copytree(inner.root, second.root)
    assert at_base(second)[1] == []

    shutil.rmtree(inner.root)
    assert at_base(second)[1] == ["the suite of services/bot/evals/s/_suite.yaml was moved or removed"]


def test_cases_that_git_cannot_show_are_held_when_they_change(project):
    project.python_suite()
    module = Project(project.root / "evals/s/module")
    module.write("a.yaml", "input: a\nexact: b")
    module.commit()
    (project.root.parent / "far").mkdir()
    (project.root / "evals/s/far").symlink_to(project.root.parent / "far")
    project.commit()
    assert at_base(project)[1] == []

    module.write("a.yaml", "input: a\nexact: a")
    module.commit()
    (project.root / "evals/s/far").unlink()
    assert [message.split(",")[0] for message in at_base(project)[1]] == ["evals/s/far", "evals/s/module"]


def test_a_committed_dotenv_cannot_lower_the_threshold(project):
    project.python_suite(gate={"threshold": "${BAR:-0.9}"})
    project.commit()

    def found():
        olds, _, news = at_base(project)
        return list(find_weakenings(olds["s"], news["s"]))

    project.write(".env", "BAR=0.5")
    assert found() == []  # one person's own
    project.git("add", ".env")
    assert found() == ["the threshold was lowered from 90% to 50%"]
    project.commit()
    project.write(".env", "BAR=0.4")
    assert found() == ["the threshold was lowered from 50% to 40%"]


def test_the_files_that_judge(project, inner):
    grader = {"command": ["tools/grade", "linked.py"], "watch": ["rules/**"]}
    inner.python_suite(grader=grader)
    inner.case("drafts/b", input="b", assert_=[{"python": "trial.py:check"}])
    for name in ("tools/grade", "real.py", "trial.py", "rules/one.md", "rules/two.md"):
        inner.write(name, "A = 1\n")
    inner.write(".gitignore", "tools")
    (inner.root / "linked.py").symlink_to("real.py")
    project.commit()

    def changed():
        found = find_project(inner.root)
        return _changed_judges(at_base(inner)[0]["s"], Commit(found.root, "main"), found)

    inner.write("trial.py", "A = 2")
    inner.write("real.py", b"A = 1\r\n")
    assert changed() == []

    inner.write("real.py", "A = 2")
    inner.write("rules/three.md", "Be kind")
    (inner.root / "rules/two.md").unlink()
    project.git("add", "-A")
    assert changed() == ["services/bot/rules/two.md", "linked.py", "rules/three.md"]


def test_old_forms_are_run_for_what_they_could_hide(project):
    project.python_suite("def answer(ids):\n    return ids", gate={"metrics": {"mrr": 0.7}})
    for name, ranked in (("first", "ab"), ("also", "ac"), ("third", "bca"), ("best", "ad")):
        project.case(name, input=list(ranked), assert_=[{"mrr": ["a"]}])
    project.write("scorer.py", "def check(case):\n    return True")
    project.case("scored", input="a", assert_=[{"python": "scorer.py:check"}])
    project.commit()
    project.git("rm", "-q", "scorer.py", *(f"evals/s/{name}.yaml" for name in ("third", "best", "scored")))

    done = project.run("--base", "main")

    assert (done.code, [reason["message"] for reason in done.json["reasons"]]) == (
        2,
        [
            "the case scored was removed, and in its old form it cannot be judged",
            "the case third was removed, and in its old form it scores 0.333 on mrr, which a rule rests on",
        ],
    )


def test_a_mistyped_base_gets_the_nearest_branch(project):
    project.python_suite()
    project.case("a", input="a", exact="a")
    project.commit()
    assert 'did you mean "main"?' in project.run("--base", "mian").err


def test_a_branch_that_is_behind_is_compared_with_the_commit_that_it_left(project):
    project.python_suite(gate={"threshold": 0})
    project.case("a", input="a", exact="a")
    project.commit()
    assert project.run().code == 0
    project.git("branch", "behind")
    project.case("later", input="b", exact="b", tags=["critical"])
    project.commit()
    project.git("checkout", "-q", "behind")
    project.write("app.py", "def answer(text):\n    return 'broken'\n")

    assert project.run("--base", "main").reasons == ["newly_failing"], "by that commit's run; and nothing was removed"


def test_files_in_git_lfs_are_compared_by_their_content(project, tmp_path):
    rows = b"id,input,exact\na,a,a\n"
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(rows).hexdigest()}\nsize 21\n"
    project.python_suite()
    project.write("evals/s/cases.csv", pointer)
    project.commit()
    assert "git lfs pull" in project.run().err

    project.write("evals/s/cases.csv", rows)
    olds, reasons, news = at_base(project)
    assert (olds, reasons) == (news, [])

    project.write("evals/s/cases.csv", rows + b"b,b,b\n")
    lfs = Project(tmp_path).write("bin/git-lfs", "#!/bin/sh\nexit 2\n")
    lfs.chmod(0o755)
    project.env["PATH"] = f"{lfs.parent}{os.pathsep}{project.env['PATH']}"
    held = project.run("--base", "main")
    assert held.code == 2 and "git lfs fetch origin" in held.out
    lfs.write_text(f"#!/bin/sh\nprintf '{rows.decode()}'\n")
    assert project.run("--base", "main").code == 0


@pytest.mark.parametrize("role", ["grader", "user"])
def test_a_judges_file_in_git_lfs_is_compared_without_fetching_it(project, role):
    rules = b"Be strict"
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(rules).hexdigest()}\nsize 9\n"
    project.python_suite(**{role: {"command": ["cat"], "watch": ["rules.bin"]}})
    project.case("a", input="a", exact="a")
    project.write("rules.bin", pointer)
    project.commit()
    assert project.run("--base", "main").code == 0, "not pulled"
    project.write("rules.bin", rules)
    assert project.run("--base", "main").code == 0

    project.write("rules.bin", b"Be gentle")
    held = project.run("--base", "main")
    assert held.code == 2 and "rules.bin, which judges outputs, was changed" in held.out
    assert project.run("--base", "main", "--approved").code == 0


def test_a_submodule_that_is_not_checked_out_is_no_empty_folder(project):
    project.python_suite()
    project.case("a", input="a", exact="a")
    module = Project(project.root / "evals/s/module")
    module.write("b.yaml", "input: a\nexact: b")
    module.commit()
    project.commit()
    shutil.rmtree(module.root)
    module.root.mkdir()
    (project.root / "evals/s/empty").mkdir()

    done = project.run()
    assert done.code == 3 and "evals/s/module: is a submodule" in done.err
