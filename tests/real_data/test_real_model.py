"""A real llama-server. LLAMA_SERVER is the program, and MODELS holds smollm2-360M.gguf and smollm2-135M.gguf."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import pytest

pytestmark = pytest.mark.skipif(not os.environ.get("LLAMA_SERVER"), reason="set LLAMA_SERVER and MODELS")


@contextmanager
def serving(size, port):
    model = f"{os.environ['MODELS']}/smollm2-{size}.gguf"
    flags = f"--alias assistant --host 127.0.0.1 --port {port} -c 2048 -t 1 -np 1 --no-cache-prompt".split()
    process = subprocess.Popen([os.environ["LLAMA_SERVER"], "-m", model, *flags], stderr=subprocess.DEVNULL)
    try:
        for _ in range(300):
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()


def test_all_three_expectations_and_then_a_silent_swap_of_the_model(project):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    model = {
        "model": "assistant",
        "base_url": f"http://127.0.0.1:{port}/v1",
        "params": {"temperature": 0, "max_tokens": 200},
    }
    project.write("prompt.md", "Answer in one short sentence.")
    system = {"openai": model | {"prompt": "prompt.md"}}
    project.suite(system=system, grader={"openai": model}, gate={"threshold": 0.3}, concurrency=1, timeout=100)
    project.case("exact", input="What is the capital of France?", exact="The capital of France is Paris.")
    project.case("rubric", input="What is the capital of Italy?", rubric="The answer names Rome.")
    facts = {"17 + 25": "42", "9 times 8": "72", "the capital of Australia": "Canberra", "100 - 37": "63"}
    facts |= {"the chemical symbol of tin": "Sn", "the German word for dog": "Hund", "the capital of Turkey": "Ankara"}
    for number, (question, answer) in enumerate(facts.items()):
        project.case(f"fact{number}", input=f"What is {question}?", assert_=[{"contains": answer}])

    with serving("360M", port):
        first = project.run()
    second = project.run()

    print(first.statuses)
    assert (first.code, first.json["calls"]) == (0, {"system": 9, "grader": 1, "model": 0, "cached": 0}), first.text
    assert (second.statuses, second.json["calls"]) == (
        first.statuses,
        {"system": 0, "grader": 0, "model": 0, "cached": 10},
    )
    assert project.casewatch("accept").code == 0

    with serving("135M", port):
        weekly = project.run("--fresh")

    comparison = weekly.suite["comparison"]
    print(comparison)
    assert comparison["served"] == {}
    assert set(comparison["drift"]["system"]) >= set(comparison["newly_failing"]) - {"rubric"} != set()
