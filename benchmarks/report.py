"""Results as rows of a Markdown table."""

HEADER = (
    "| Job | dmsql | Peers | Speed-up | Peak MB | Target | Met | Other interfaces |\n"
    "|---|--:|---|--:|--:|---|---|---|"
)


def speedup(result):
    """Of our first interface over the fastest peer."""
    peers = result["peers"].values()
    return min(peers) / next(iter(result["ours"].values())) if peers else None


def row(result):
    (_, seconds), *others = result["ours"].items()
    ratio, peak, targets = speedup(result), result["megabytes"], result["targets"]
    goals = {}
    if targets["speedup"] and ratio:
        goals[f"{targets['speedup']:g}x"] = ratio >= targets["speedup"]
    if targets["seconds"]:
        goals[_time(targets["seconds"])] = seconds <= targets["seconds"]
    if targets["megabytes"] and peak:
        goals[f"{targets['megabytes']:,.0f} MB"] = peak <= targets["megabytes"]
    verdict = "" if not goals else "yes" if all(goals.values()) else "**no**"
    cells = [
        result["name"],
        _time(seconds),
        _times(result["peers"].items()),
        f"{ratio:.1f}x" if ratio else "",
        f"{peak:,.0f}" if peak else "",
        ", ".join(goals),
        verdict if result["agree"] else "**the answers disagree**",
        _times(others),
    ]
    return f"| {' | '.join(cells)} |"


def _times(named):
    return ", ".join(f"{name} {_time(seconds)}" for name, seconds in named)


def _time(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
