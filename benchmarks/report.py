"""Results as rows of a Markdown table."""

HEADER = (
    "| Job | dmsql | Peers | Speed-up | Peak MB | Missed | Other interfaces | A bare fetch |\n"
    "|---|--:|---|--:|--:|---|---|---|"
)
MEMORY_HEADER = "| Job | Interface | Peak MB | Limit MB |\n|---|---|--:|--:|"


def speedup(result):
    """Of our first interface over the fastest peer."""
    peers = result["peers"].values()
    return min(peers) / next(iter(result["ours"].values())) if peers else None


def misses(result):
    ours, targets, ratio = result["ours"], result["targets"], speedup(result)
    missed = [] if result["agree"] else ["the answers disagree"]
    if targets["speedup"] and ratio and ratio < targets["speedup"]:
        missed.append(f"{targets['speedup']:g}x")
    if targets["megabytes"] and (result["peak"] or 0) > targets["megabytes"]:
        missed.append(f"{targets['megabytes']:,.0f} MB")
    for name, seconds in ours.items():
        if targets["seconds"] and seconds > targets["seconds"]:
            missed.append(f"{name} in {_time(targets['seconds'])}")
        if targets["spread"] and name != "SQL":
            file_aside = seconds - result["reading"]["Parquet"] * (name == "Parquet")
            if file_aside > targets["spread"] * min(ours.values()):
                missed.append(f"{name} within {targets['spread']}x")
    return missed


def row(result):
    (_, seconds), *others = result["ours"].items()
    ratio = speedup(result)
    cells = [
        result["name"],
        _time(seconds),
        _times(result["peers"].items()),
        f"{ratio:.1f}x" if ratio else "",
        f"{result['peak']:,.0f}" if result["peak"] else "",
        ", ".join(f"**{miss}**" for miss in misses(result)),
        _times(others),
        _times(result["reading"].items()),
    ]
    return f"| {' | '.join(cells)} |"


def memory_row(result):
    bold = "**" * (result["peak"] > result["limit"])
    peak = f"{bold}{result['peak']:,.0f}{bold}"
    return f"| {result['name']} | {result['interface']} | {peak} | {result['limit']:,.0f} |"


def _times(named):
    return ", ".join(f"{name} {_time(seconds)}" for name, seconds in named)


def _time(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
