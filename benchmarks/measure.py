"""Timing one job. It runs in a process of its own, so that the peak memory is its own."""

import gc
import time
from pathlib import Path

from numba.core import event

_ENOUGH = 0.6  # Seconds of repeats, after which the best time stands.
_SLOW = 3.0  # A run this long is not repeated: warming up would be a small part of it.
_MOST_RUNS = 9


def measure(job):
    """The best time of each contender, whether they agree, and our peak memory."""
    given = job.make()
    reset_peak()
    rounds = [_round(job, given) for _ in range(job.rounds)]
    best = {
        side: {name: min(each[side][name] for each in rounds) for name in rounds[0][side]}
        for side in ("ours", "peers")
    }
    reading = {name: _best(read, given)[0] for name, read in job.reading.items()}
    agree = all(each["agree"] for each in rounds)
    return {**best, "reading": reading, "agree": agree, "peak": rounds[0]["peak"]}


def _round(job, given):
    ours, peers, megabytes, agree = {}, {}, None, True
    for name, contender in job.ours.items():
        ours[name], result = _best(contender, given)
        if len(ours) == 1:
            megabytes, answer = in_use("VmHWM"), result
        elif job.agree and job.compare_interfaces:
            agree &= bool(job.agree(answer, result))
    for name, contender in job.peers.items():
        peers[name], result = _best(contender, given)
        agree &= job.agree is None or bool(job.agree(answer, result))
    return {"ours": ours, "peers": peers, "agree": agree, "peak": megabytes}


def _best(contender, given):
    """Both sides get the same rule, and a run that had to compile does not count."""
    times = []
    while len(times) < _MOST_RUNS:
        result = None
        gc.collect(0)
        with event.install_recorder("numba:compile") as compiled:
            start = time.perf_counter()
            result = contender(given)
            seconds = time.perf_counter() - start
        times += [] if compiled.buffer else [seconds]
        if times and (times[0] > _SLOW or sum(times[1:]) > _ENOUGH):
            break
    return min(times), result


def reset_peak():
    """Forget what making the input took. Only Linux can, or reports a peak."""
    gc.collect()
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")


def in_use(field):
    """Megabytes: "VmRSS" now, or "VmHWM" at the peak."""
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
