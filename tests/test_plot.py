import io
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy

import dmsql
from dmsql import plot
from tests.conftest import store

FEATURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
ODD = "</script><b>\"'\\"


def rows_of(chart, layer=0):
    """The data that a layer draws."""
    spec = chart.to_dict()
    return pl.DataFrame(
        spec["datasets"][spec["layer"][layer].get("data", spec.get("data"))["name"]]
    )


def notes(chart):
    return " ".join(chart.to_dict()["title"]["subtitle"])


def drawn_text(chart):
    picture = io.StringIO()
    chart.save(picture, format="svg")
    return "\n".join(ElementTree.fromstring(picture.getvalue()).itertext())


def odd_rows(count=60):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, count))
    kinds = np.where(x > 0, ODD, "plain")
    ids = [f"{ODD}{n}" for n in range(count)]
    return pl.DataFrame({ODD: x, "a.b[0]": y, "kind": kinds, "id": ids, "guess": x + y / 4})


@pytest.fixture(scope="module")
def labelled():
    """Every chart that can show a user's text."""
    rows = odd_rows()
    baskets = pl.DataFrame({"items": [[ODD, "tea"], [ODD, "tea"], ["jam"]]})
    return {
        "clusters": plot.clusters(rows, "kind", [ODD, "a.b[0]"]),
        "confusion": plot.confusion(rows.dm.confusion_matrix("kind", "kind")),
        "dendrogram": plot.dendrogram(rows.head(9).dm.hierarchical([ODD], id="id"), k=2),
        "residuals": plot.residuals(rows, ODD, "guess"),
        "rules": plot.rules(baskets.dm.association_rules(None, "items")),
        "tree": plot.tree(rows.dm.decision_tree([ODD], "kind")),
    }


@pytest.mark.parametrize(
    "name", ["clusters", "confusion", "dendrogram", "residuals", "rules", "tree"]
)
def test_text_stays_text(labelled, name, tmp_path):
    chart = labelled[name]
    assert ODD in drawn_text(chart)
    chart.save(tmp_path / "chart.html")
    page = (tmp_path / "chart.html").read_text()
    assert json.loads(re.search(r"var spec = (.*);\n", page)[1]) == chart.to_dict()
    for html in (page, chart.to_html(), chart._repr_mimebundle_()["text/html"]):
        assert "<b>" not in html
        assert html.count("</script>") == html.count("<script")


def test_derived_charts_escape_too(labelled):
    first, second = labelled["rules"], labelled["confusion"]
    for chart in (
        first.properties(width=90),
        first + first,
        first | second,
        (first | second) & first,
    ):
        assert "\\u003c/script>" in chart.to_html()
        assert "<b>" not in chart.to_html()


def test_elbow_rings_the_chosen_k(penguins):
    table = penguins.dm.elbow(FEATURES, missing="drop")
    chart = plot.elbow(table)
    assert rows_of(chart)["wss"].to_list() == table["wss"].to_list()
    assert rows_of(chart, 2)["k"].to_list() == [3]
    assert "Clusters (k)" in drawn_text(chart)


def test_tuning_takes_a_model_or_the_table_from_sql(penguins, con):
    train, validation = penguins.drop_nulls().dm.split()
    store(con, train=train, validation=validation)
    model = train.dm.knn_regressor(FEATURES[:3], FEATURES[3]).tune(validation)
    table = con.sql(f"FROM dm_knn_tuning('validation', 'train', {FEATURES[:3]}, 'body_mass_g')")
    for chart in (plot.tuning(model), plot.tuning(table)):
        assert rows_of(chart, 2)["k"].item() == model.k
        assert rows_of(chart)["rmse"].to_list() == pytest.approx(model.tuning["rmse"].to_list())
    tree = train.dm.decision_tree(FEATURES, "species", complexity=0).tune(validation)
    assert f"leaves = {tree.rules().height}, with accuracy" in drawn_text(plot.tuning(tree))


def test_a_long_cutoff_curve_is_thinned_around_its_best():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"p": (p := rng.random(20_000)), "y": rng.random(20_000) < p})
    curve = rows.dm.cutoff_curve("y", "p", positive=True)
    chart = plot.cutoffs(curve)
    assert rows_of(chart).height < 2100
    assert rows_of(chart).filter(metric="F1")["value"].max() == curve["f1"].max()
    assert "of 20,000 cutoffs" in drawn_text(chart)
    recall = (rows.filter("y")["p"] >= 0.5).mean()
    assert f"recall {recall:.3f}" in notes(plot.cutoffs(curve, cutoff=0.5))
    assert "no row counts as positive" in notes(plot.cutoffs(curve.head(9), cutoff=1))


def test_dendrogram_follows_scipy_and_the_cut():
    model = odd_rows(30).dm.hierarchical([ODD, "a.b[0]"])
    chart = plot.dendrogram(model)
    leaves = hierarchy.leaves_list(model.to_scipy()) + 1
    assert rows_of(chart, 1)["leaf"].cast(int).to_list() == leaves.tolist()
    joins = rows_of(chart).filter(pl.col("y") != pl.col("y2"))
    assert joins["x"].to_list() == model.merges["height"].to_list()
    stems = rows_of(plot.dendrogram(model, k=4), 2).filter(x=0).sort("y")
    assert stems["cluster"].to_list() == model.cut(4)["cluster"][leaves - 1].to_list()


def test_a_deep_dendrogram_is_summarized():
    squares = pl.DataFrame({"x": np.arange(3000) ** 2})
    chart = plot.dendrogram(squares.dm.hierarchical("x", linkage="single", scale=None), k=100)
    assert rows_of(chart, 1).height == 40
    assert "2,961 rows" in drawn_text(chart)
    assert "last 39 merges" in notes(chart)


def test_tree_boxes_do_not_overlap_and_a_large_tree_is_cut():
    model = odd_rows(3000).dm.regression_tree(
        [ODD, "a.b[0]"], "guess", complexity=0, max_depth=None
    )
    chart = plot.tree(model)
    boxes = rows_of(chart, 3)
    assert boxes["rows"].to_list() == model.nodes["count"][:31].to_list()
    assert boxes.sort("y").select((pl.col("y") >= pl.col("y2").shift().over("x")).all()).item()
    assert "Showing 4 of" in notes(chart)
    with pytest.raises(dmsql.TooLarge, match="Lower max_depth"):
        plot.tree(model, max_depth=99)


def test_confusion_keeps_every_row_when_it_merges_rare_classes():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"y": rng.geometric(0.1, 2000), "guess": rng.geometric(0.1, 2000)})
    chart = plot.confusion(rows.dm.confusion_matrix("y", "guess"))
    cells = rows_of(chart)
    assert (cells.height, cells["count"].sum()) == (400, 2000)
    assert cells.filter(row="1", column="2")["count"].item() == rows.filter(y=1, guess=2).height
    assert "rarest classes are drawn as one" in notes(chart)


def test_rules_show_the_first(data):
    found = dmsql.association_rules(data / "groceries.csv", "basket", "item", min_confidence=0.2)
    chart = plot.rules(found, top=5)
    assert rows_of(chart)["lift"].to_list() == found["lift"][:5].to_list()
    assert f"first 5 of {found.height} rules" in notes(chart)


def test_many_rows_are_sampled_or_binned_where_they_live(engine):
    frame = odd_rows(6000).rename({ODD: "x", "a.b[0]": "y"}).drop("id")
    rows = engine(frame, memory=0)
    chart = plot.clusters(rows, "kind", ["x", "y"])
    assert 2500 < rows_of(chart).height <= 3000
    assert "from 6,000 rows" in notes(chart)
    means = frame.group_by("kind").mean().sort("kind")["x"]
    assert rows_of(chart, 1)["x"].to_list() == pytest.approx(means.to_list())
    bins = rows_of(plot.residuals(rows, "x", "guess"))
    assert bins["rows"].sum() == 6000
    assert bins["error_to"].max() == pytest.approx(frame["y"].max() / 4)


def test_clusters_of_a_model_lie_on_principal_components(penguins):
    chart = plot.clusters(penguins, penguins.dm.kmeans(FEATURES, k=3, missing="impute"))
    values = penguins.select(FEATURES).drop_nulls().to_numpy()
    share = np.linalg.eigvalsh(np.corrcoef(values.T))[-1] / 4
    assert f"Principal component 1 ({share:.0%}" in drawn_text(chart)
    assert "gaps: 2 rows" in notes(chart)


def test_one_row_can_be_drawn():
    row = odd_rows(1)
    for chart, text in [
        (plot.dendrogram(row.dm.hierarchical(ODD), k=1), "1 cluster"),
        (plot.tree(row.dm.decision_tree(ODD, "kind")), "1 leaf"),
        (plot.clusters(row, row.dm.kmeans([ODD, "kind"], k=1)), "1 cluster"),
        (plot.clusters(row, "kind", ODD), "1 cluster"),
        (plot.residuals(row, ODD, "guess"), "1 row"),
        (plot.elbow(row.dm.elbow(ODD, k=[1])), "k = 1"),
    ]:
        assert text in drawn_text(chart)


def test_bad_input():
    rows = odd_rows()
    model = rows.dm.decision_tree(ODD, "kind")
    for draw, message in [
        (lambda: plot.elbow(rows), "takes the table from elbow"),
        (lambda: plot.confusion(model), "not a model"),
        (lambda: plot.confusion(rows.dm.confusion_matrix("kind", "kind").clear()), "has no rows"),
        (lambda: plot.tuning(model), "not tuned"),
        (lambda: plot.tree(rows), "must come from decision_tree"),
        (lambda: plot.dendrogram(model), "must come from hierarchical"),
        (lambda: plot.clusters(rows, "kind"), r"clusters\(data, column, features\)"),
        (lambda: plot.clusters(odd_rows(300), "id", ODD), "up to 200 clusters"),
        (lambda: plot.residuals(rows, "kind", "guess"), "must be numbers"),
    ]:
        with pytest.raises(dmsql.Error, match=message):
            draw()


def test_altair_is_imported_only_for_a_chart_and_its_absence_is_explained():
    code = "import sys, dmsql; assert sys.modules.setdefault('altair') is None; dmsql.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'dmsql[plot]'" in run.stderr.splitlines()[-1]
