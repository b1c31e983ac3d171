"""The chart in docs/performance.md: `python -m benchmarks.chart RESULTS.jsonl CHART.png`."""

import json
import sys
from pathlib import Path

from benchmarks import report

KINDS = ["fixed job", "grid, usual size", "grid, ten times"]


def main(results, picture):
    import altair as alt

    points, seen = [], set()
    for result in map(json.loads, Path(results).read_text().splitlines()):
        against_ourselves = "against our" in result["name"] or "against growing" in result["name"]
        if result["peers"] and result["rows"] != 1000 and not against_ourselves:
            family = result["name"].split(f", {result['rows']:,} rows")[0] if result["rows"] else ""
            kind = KINDS[bool(family) + (family in seen)]
            seen |= {family} - {""}
            points.append({"topic": result["topic"], "kind": kind, "x": report.speedup(result)})
    dots = (
        alt.Chart(alt.Data(values=points))
        .mark_point(filled=True, size=70, opacity=0.75)
        .encode(
            alt.X("x:Q", title="Times as fast as the fastest peer (log scale)").scale(type="log"),
            alt.Y("topic:N", title=None),
            alt.YOffset("kind:N", sort=KINDS),
            alt.Color("kind:N", title=None, sort=KINDS).scale(
                range=["#0072B2", "#E69F00", "#009E73"]
            ),
        )
    )
    marks = alt.Chart(alt.Data(values=[{"x": 1}, {"x": 2}])).mark_rule(strokeDash=[4, 3])
    title = "The fixed jobs and the grid. The lines mark level, and twice as fast."
    (dots + marks.encode(x="x:Q")).properties(width=620, height=340, title=title).save(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
