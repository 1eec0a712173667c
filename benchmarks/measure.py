"""Timing on a noisy machine, and tables to paste into the docs."""

import time
from timeit import Timer


def race(contenders, rounds=7, seconds=0.02):
    """The best time of one call for each of `contenders`, which take turns so that noise falls on all."""
    timers = {name: Timer(call, "import gc; gc.enable()") for name, call in contenders.items()}
    counts = {name: max(1, int(seconds / max(timer.timeit(3) / 3, 1e-7))) for name, timer in timers.items()}
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(rounds):
        for name, timer in timers.items():
            best[name] = min(best[name], timer.timeit(counts[name]) / counts[name])
    return best


def elapsed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def table(title, headings, rows):
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def ratio(theirs, ours):
    return "" if theirs is None else f"{theirs / ours:.{2 if theirs < 3 * ours else 1}f}x"
