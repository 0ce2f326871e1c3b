"""How near a run comes to a server's rate limit, untold: python bench/rate_limit.py [--only WORDS]

Each loopback server allows 50 requests a second, in its own way. The time runs from the first request to the last
answer; the least possible is that of a client which knows the limit and has the same concurrency.
Exits 1 if a case errs or a ratio is above 1.25.
"""

import argparse
import asyncio
import itertools
import json
import math
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import PIPE

from aiohttp import web

CASES, RATE, CONCURRENCY, GOAL = 1000, 50, 16, 1.25
Limit = Callable[[float], float]  # takes a request at this time and gives 0, or gives the seconds to wait


def fixed_window() -> Limit:
    taken: dict[int, int] = {}

    def take(now: float) -> float:
        second = int(now)
        taken[second] = taken.get(second, 0) + 1
        return 0 if taken[second] <= RATE else second + 1 - now

    return take


def sliding_window() -> Limit:
    taken: deque[float] = deque(maxlen=RATE)

    def take(now: float) -> float:
        if len(taken) == RATE and now < taken[0] + 1:
            return taken[0] + 1 - now
        taken.append(now)
        return 0

    return take


def bucket(burst: int) -> Limit:
    full_at = 0.0

    def take(now: float) -> float:
        nonlocal full_at
        if (wait := full_at - (burst - 1) / RATE - now) > 0:
            return wait
        full_at = max(full_at, now) + 1 / RATE
        return 0

    return take


LIMITS: dict[str, Callable[[], Limit]] = {
    "fixed window": fixed_window,
    "sliding window": sliding_window,
    **{f"bucket of {burst}": partial(bucket, burst) for burst in (5, 50, 500)},
}


def least_seconds(take: Limit, latency: float) -> float:
    free, now = deque([0.0] * CONCURRENCY), 0.0
    for _ in range(CASES):
        now = max(now, free.popleft())
        while wait := take(now):
            now += wait + 1e-9
        free.append(now + latency)
    return now + latency


async def measure(name: str, limit: Callable[[], Limit], tells: bool, latency: float, turn: asyncio.Lock) -> bool:
    take, begun = limit(), asyncio.Event()
    first = last = refused = 0.0

    async def answer(request: web.Request) -> web.Response:
        nonlocal first, last, refused
        text = (await request.json())["messages"][-1]["content"]
        first = first or time.monotonic()
        begun.set()
        if wait := take(time.monotonic() - first):
            refused += 1
            return web.Response(status=429, headers={"Retry-After": str(math.ceil(wait))} if tells else {})
        await asyncio.sleep(latency)
        last = time.monotonic()
        return web.json_response({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/chat/completions", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    with tempfile.TemporaryDirectory() as root:
        (suite := Path(root, "evals/s")).mkdir(parents=True)
        model = {"model": "m", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
        (suite / "_suite.yaml").write_text(json.dumps({"system": {"openai": model}, "concurrency": CONCURRENCY}))
        rows = (json.dumps({"input": f"q{n}", "exact": f"q{n}"}) for n in range(CASES))
        (suite / "all.jsonl").write_text("\n".join(rows))
        async with turn:  # the runs mostly wait, so they overlap; only their starts would crowd each other
            command = [sys.executable, "-m", "casewatch", "run", "--json"]
            process = await asyncio.create_subprocess_exec(*command, cwd=root, stdout=PIPE, stderr=PIPE)
            await asyncio.wait_for(begun.wait(), 60)
        passed = json.loads((await process.communicate())[0])["suites"][0]["passed"]
    await runner.cleanup()
    ratio = (last - first) / least_seconds(limit(), latency)
    print(f"{name:46} {last - first:5.1f} s  ratio {ratio:.2f}  {refused:4.0f} refused  {passed} passed")
    return bool(passed == CASES and ratio <= GOAL)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the servers whose names hold these words")
    only, turn, runs = parser.parse_args().only, asyncio.Lock(), []
    for (kind, limit), tells, latency in itertools.product(LIMITS.items(), (True, False), (0, 0.2)):
        name = f"{kind}, {'with' if tells else 'no'} Retry-After, {latency * 1000:.0f} ms"
        if only in name:
            runs.append(measure(name, limit, tells, latency, turn))
    return 0 if all(await asyncio.gather(*runs)) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
