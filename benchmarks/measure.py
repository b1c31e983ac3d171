"""Timing one job. It runs in a process of its own, so that the peak memory is its own."""

import gc
import time
from pathlib import Path

_ENOUGH = 1.5  # Seconds of repeats, after which the best time stands.
_SLOW = 4.0  # A peer that takes this long is run once.


def measure(job):
    """The best time of each contender, whether they agree, and our peak memory."""
    given = job.make()
    ours, peers, megabytes, agree = {}, {}, None, True
    for name, contender in job.ours.items():
        contender(given)  # Loads the kernels, or compiles them.
        first = not ours
        if first:
            _reset_peak()
        ours[name], result = _best(contender, given)
        if first:
            megabytes, answer = _peak(), result
        elif job.agree and job.compare_interfaces:
            agree &= bool(job.agree(answer, result))
    for name, contender in job.peers.items():
        peers[name], result = _best(contender, given)
        agree &= job.agree is None or bool(job.agree(answer, result))
    return {"ours": ours, "peers": peers, "agree": agree, "megabytes": megabytes}


def _best(contender, given):
    times, result = [], None
    while not times or (len(times) < 2 and times[0] < _SLOW) or sum(times) < _ENOUGH:
        result = None
        gc.collect(0)
        start = time.perf_counter()
        result = contender(given)
        times.append(time.perf_counter() - start)
        if len(times) == 9:
            break
    return min(times), result


def _reset_peak():
    """Forget what making the input and compiling took. Only Linux can, or reports a peak."""
    gc.collect()
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")


def _peak():
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
