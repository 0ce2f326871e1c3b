"""Whole runs of casewatch, cold and warm; with --peers, beside pydantic-evals and promptfoo. Linux only."""

import argparse
import fcntl
import os
import shutil
import socket
import statistics
import struct
import sys

import peers
import workload
from timing import CASEWATCH, measure, stage


def casewatch(root, count, url, concurrency):
    workload.write_suite(root, workload.cases(count), url, concurrency=concurrency)
    return [CASEWATCH, "run"], {}, [".casewatch", "reports"]


def without_network():
    """Start again where there is only loopback, since the peers would otherwise call home."""
    if "BENCH_ISOLATED" not in os.environ:
        peers.install()
        os.execvpe("unshare", ["unshare", "-rn", sys.executable, *sys.argv], os.environ | {"BENCH_ISOLATED": "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up


def compare(folder, contestants, count, url, concurrency, rounds, phases):
    """Prints a row for each phase. Contestants take turns, so that a slow minute slows them all."""
    ready = {}
    for prepare in contestants:
        root = folder / prepare.__name__
        ready[root] = prepare(root, count, url, concurrency)
    times = {(root, phase): [] for root in ready for phase in phases}
    for _ in range(rounds):
        for root, (command, env, state) in ready.items():
            for name in state:
                shutil.rmtree(root / name, ignore_errors=True)
            for phase in phases:
                times[root, phase].append(measure(command, root, env)[0])
    for phase, label in phases.items():
        ours, *theirs = (statistics.median(times[root, phase]) for root in ready)
        row(
            f"{count:,} {label}",
            *(f"{s:.2f} s" for s in (ours, *theirs)),
            *[f"{min(theirs or [0]) / ours:.1f}x"] * bool(theirs),
        )
    if count >= 10_000:
        peaks = []
        for root, (command, env, state) in ready.items():
            for name in state:
                shutil.rmtree(root / name, ignore_errors=True)
            peaks.append(f"{measure(command, root, env, weigh=True)[1]:,.0f} MiB")
        row(f"{count:,} cold, peak memory", *peaks, *[""] * (len(peaks) > 1))


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="install the peers in .casewatch/peers, and time them too")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 1000, 10_000])
    parser.add_argument("--rounds", type=int, default=5, help="the median is shown; from 10,000 cases there is one")
    given = parser.parse_args()
    contestants = [casewatch]
    if given.peers:
        without_network()
        contestants += [peers.pydantic_evals, peers.promptfoo]
    names = ["Cases", *(one.__name__.replace("_", "-") for one in contestants), *["Against the faster"] * given.peers]
    row(*names)
    row(*["---"] * len(names))
    with stage() as (folder, model):
        for count in given.sizes:
            rounds = given.rounds if count < 10_000 else 1
            compare(
                folder / str(count), contestants, count, f"{model}/v1", 32, rounds, {"cold": "cold", "warm": "warm"}
            )
        if 1000 in given.sizes:
            label = {"cold": "cold, 200 ms a call, 128 at once"}
            compare(folder / "slow", contestants, 1000, f"{model}/wait/200/v1", 128, min(given.rounds, 3), label)


if __name__ == "__main__":
    main()
