"""How often the gate is red, for harmless changes and for real ones: simulated, or through the real command."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from model_server import ModelServer
from projects import Project
from simulation import RATES, simulate

SIZES = {20: (500, 4), 60: (200, 4), 300: (40, 8), 2000: (8, 15)}  # teams, and harmless changes for each


def simulated():
    print("| Rates | Cases | Harmless: red | Calls a case | Steady case broken | Four of five broken | All 20% worse |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for kind in RATES:
        for size, (teams, runs) in SIZES.items():
            found = simulate(kind, size, teams, runs)
            others = " | ".join(f"{found[name]:.0%}" for name in ("steady", "four of five", "all worse"))
            print(f"| {kind} | {size:,} | {found['harmless']:.1%} | {found['calls']:.2f} | {others} |", flush=True)


def through_the_command(teams, harmless, breaking, size=60):
    """Each team follows the tutorial. Each change edits the prompt, so that every request is new."""
    draw, server = random.Random(1), ModelServer()
    red, calls, caught = 0, 0, 0
    for _ in range(teams):
        rates = draw.choices(RATES["gpt-4o"], k=size)

        def answer(seen, rates=rates):
            broken = seen.body["messages"][0]["content"].endswith(f"break {seen.text}")
            return "right" if draw.random() < rates[int(seen.text)] and not broken else "wrong"

        server.answer = answer
        with tempfile.TemporaryDirectory() as folder:
            project = Project(folder)
            project.write("prompt.md", "first")
            project.suite(system={"openai": {"model": "m", "base_url": server.url, "prompt": "prompt.md"}})
            for number in range(size):
                project.case(f"c{number}", input=str(number), exact="right")
            project.run()
            assert project.casewatch("accept").code == project.casewatch("ratchet", "--apply").code == 0
            project.commit()
            steady = [number for number, rate in enumerate(rates) if rate == 1]
            for change in range(harmless + breaking):
                project.write("prompt.md", f"change {change}" + f" break {draw.choice(steady)}" * (change >= harmless))
                done = project.run("--base", "main")
                assert done.code != 3, done.text
                if change < harmless:
                    red, calls = red + bool(done.code), calls + done.json["calls"]["system"]
                else:
                    caught += bool(done.code)
    server.stop()
    print(f"Harmless changes: {red} of {teams * harmless} red, at {calls / teams / harmless / size:.2f} calls a case.")
    print(f"Changes that break a steady case: {caught} of {teams * breaking} not green.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", action="store_true", help="run the real command against a loopback model")
    through_the_command(10, 20, 5) if parser.parse_args().command else simulated()
