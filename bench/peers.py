"""The same workload for pydantic-evals and promptfoo, which are installed on request, apart from the project."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import workload

HOME = Path(__file__).parents[1] / ".casewatch/peers"
PYTHON = HOME / "python/bin/python"
PROMPTFOO = HOME / "node_modules/.bin/promptfoo"

# One judge call for a case's three criteria, as in casewatch. It prints its report and writes no file.
PYDANTIC_EVALS = """
import re, sys, yaml
from dataclasses import dataclass
from pathlib import Path
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator, LLMJudge

client = AsyncOpenAI(base_url=sys.argv[1], api_key="none")
judge = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))

@dataclass
class Lacks(Evaluator):
    text: str
    def evaluate(self, ctx):
        return self.text not in ctx.output

@dataclass
class Matches(Evaluator):
    pattern: str
    def evaluate(self, ctx):
        return bool(re.search(self.pattern, ctx.output))

def case(path):
    file = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    kinds = {"contains": Contains, "not_contains": Lacks, "regex": Matches}
    checks = [kinds[name](value) for check in file.get("assert", ()) for name, value in check.items()]
    checks += [EqualsExpected()] if "exact" in file else []
    checks += [LLMJudge("; ".join(file["rubric"]), model=judge, include_input=True)] if "rubric" in file else []
    return Case(name=path.stem, inputs=file["input"], expected_output=file.get("exact"), evaluators=checks)

async def system(text):
    reply = await client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content

cases = [case(path) for path in sorted(Path("cases").iterdir())]
report = Dataset(name="bench", cases=cases).evaluate_sync(system, max_concurrency=int(sys.argv[2]), progress=False)
report.print()
passed = [one for one in report.cases if one.assertions and all(check.value for check in one.assertions.values())]
sys.exit(len(passed) != len(cases))
"""


def install():
    HOME.mkdir(parents=True, exist_ok=True)
    uv = Path(sys.executable).with_name("uv")
    if not PYTHON.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, PYTHON.parents[1]], check=True)
    wanted = ["pydantic-evals==2.85.*", "pydantic-ai-slim[openai]==2.85.*"]
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "--python", PYTHON, *wanted], check=True)
    if not PROMPTFOO.exists():
        if not shutil.which("npm"):
            sys.exit("promptfoo needs npm, and Node 22.22 or newer")
        subprocess.run(["npm", "install", "--prefix", HOME, "--no-audit", "--no-fund", "promptfoo@0.126"], check=True)


def pydantic_evals(root, count, url, concurrency):
    """Each contestant gives its command, its variables, and what to delete for a cold run. This one has no cache."""
    workload.write_files(root / "cases", workload.cases(count))
    (root / "evaluate.py").write_text(PYDANTIC_EVALS)
    return [PYTHON, "evaluate.py", url, str(concurrency)], {}, []


def promptfoo(root, count, url, concurrency):
    def test(case):
        checks = [
            {"type": name.replace("_", "-"), "value": value}
            for check in case.get("assert", ())
            for name, value in check.items()
        ]
        checks += [{"type": "equals", "value": case["exact"]}] if "exact" in case else []
        checks += [{"type": "llm-rubric", "value": "; ".join(case["rubric"])}] if "rubric" in case else []
        return {"vars": {"input": case["input"]}, "metadata": {"tags": case["tags"]}, "assert": checks}

    workload.write_files(root / "cases", map(test, workload.cases(count)))
    model = {"id": "openai:chat:gpt-4o-mini", "config": {"apiBaseUrl": url, "apiKey": "none"}}
    config = {"prompts": ["{{input}}"], "providers": [model], "tests": ["file://cases/*.yaml"]}
    (root / "promptfooconfig.json").write_text(json.dumps(config | {"defaultTest": {"options": {"provider": model}}}))
    env = {
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
        "PROMPTFOO_CONFIG_DIR": str(root / "state"),
    }
    return [PROMPTFOO, "eval", "-j", str(concurrency), "--no-table", "--no-progress-bar"], env, ["state"]
