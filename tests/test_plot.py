import io
import itertools
import json
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from sklearn import metrics

from streamf1 import (
    ConfusionAccumulator,
    GroupedAccumulator,
    MultilabelAccumulator,
    PairedAccumulator,
    ThresholdAccumulator,
    plot,
)
from tests.core.kinds import KINDS

matplotlib.use("agg")
# Older releases of matplotlib call pyparsing by names that it has since deprecated.
pytestmark = pytest.mark.filterwarnings("error", r"ignore:'\w+' (argument is )?deprecated:DeprecationWarning")

BY_CLASS = [plot.confusion_matrix, plot.classwise]
LONG = [f"a label that goes on and on, number {i}, and then on and on again" for i in range(30)]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def sample(classes, n=5000):
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=n)
    return true, np.where(rng.random(n) < 0.7, true, rng.integers(classes, size=n))


def scored(shape=4000, shift=0):
    """True labels, and logits that tell them apart imperfectly."""
    rng = np.random.default_rng(0)
    true = rng.random(shape) < 0.1
    return true, rng.normal(size=shape) + 2 * true + shift


def names(texts):
    return [text.get_text() for text in texts]


def assert_readable(ax, monkeypatch):
    """Every text that is drawn lies in the figure, is of a legible size, and touches no other."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text():
            drawn[text] = text.get_window_extent(renderer)
        draw(text, renderer)

    monkeypatch.setattr(Text, "draw", record)
    ax.figure.canvas.draw()
    assert drawn
    page = ax.figure.bbox.padded(1)
    assert [text for text, box in drawn.items() if not all(page.contains(*corner) for corner in box.corners())] == []
    assert min(text.get_fontsize() for text in drawn) >= 6
    assert [(a, b) for a, b in itertools.combinations(drawn, 2) if drawn[a].overlaps(drawn[b])] == []


@pytest.mark.parametrize("size", [None, (4.5, 3.5), (12, 4), (6, 9)])
@pytest.mark.parametrize(
    "labels", [range(1), ["Class1", "Class2"], range(10), range(1000), LONG[:2], LONG, ["W" * 50, "M" * 50]]
)
@pytest.mark.parametrize("draw", BY_CLASS)
def test_class_plots_are_readable(draw, labels, size, monkeypatch):
    acc = ConfusionAccumulator().update(*np.array(labels)[np.array(sample(len(labels)))])
    given = size and pyplot.subplots(figsize=size, layout="constrained")[1]
    ax = draw(acc, ax=given)
    assert given in (None, ax)
    assert len(pyplot.get_fignums()) == 1
    assert len(set(names(ax.get_yticklabels()))) == len(ax.get_yticks())
    assert_readable(ax, monkeypatch)


@pytest.mark.parametrize("draw", BY_CLASS)
@pytest.mark.parametrize("scale", [1e-7, 12_345_678, 10**15])
def test_tiny_weights_and_huge_counts_are_readable(draw, scale, monkeypatch):
    true, pred = sample(12, 200)
    assert_readable(draw(ConfusionAccumulator().update(true, pred, sample_weight=np.full(200, scale))), monkeypatch)


@pytest.mark.parametrize("draw", BY_CLASS)
def test_a_million_classes_show_a_few_and_say_so(draw, monkeypatch):
    acc = ConfusionAccumulator().update(np.arange(10**6), np.arange(10**6) // 2 * 2)
    ax = draw(acc)
    assert "1,000,000 classes" in ax.get_title()
    assert_readable(ax, monkeypatch)


def test_the_matrix_holds_the_counts_in_the_declared_order():
    true, pred = sample(3)
    ax = plot.confusion_matrix(ConfusionAccumulator(labels=[2, 9, 0, 1]).update(true, pred))
    counts = metrics.confusion_matrix(true, pred, labels=[2, 0, 1])
    assert names(ax.get_xticklabels()) == names(ax.get_yticklabels()) == ["2", "0", "1"]
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (column, row): f"{count:,}" for (row, column), count in np.ndenumerate(counts)
    }
    np.testing.assert_allclose(ax.images[0].get_array(), counts / counts.sum(1, keepdims=True))


def test_a_large_matrix_shows_the_largest_mistakes():
    acc = ConfusionAccumulator().update(*sample(1000)).add_counts([700, 3], [41, 900], [90, 50])
    assert names(plot.confusion_matrix(acc).get_yticklabels())[:4] == ["700", "41", "3", "900"]


def test_a_prediction_of_the_ignored_label_lowers_the_shares_and_has_no_column():
    ax = plot.confusion_matrix(ConfusionAccumulator(ignore_index=-1).update([0, 0, 1, -1], [0, -1, 1, 0]))
    assert ax.images[0].get_array().tolist() == [[0.5, 0], [0, 1]]


@pytest.mark.parametrize("matrix", [True, False])
def test_the_bars_are_the_worst_scores_beside_their_support(matrix):
    true, pred = sample(40)
    ax = plot.classwise(ConfusionAccumulator(matrix=matrix).update(true, pred))
    scores, shown = metrics.f1_score(true, pred, average=None), list(map(int, names(ax.get_yticklabels())))
    assert [bar.get_width() for bar in ax.containers[-1]] == pytest.approx(np.sort(scores)[:25])
    assert names(ax.child_axes[0].get_yticklabels()) == [f"{scores[k]:.2f}  (n = {sum(true == k)})" for k in shown]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(scores.mean())


@pytest.mark.parametrize("draw", BY_CLASS)
def test_labels_stay_text(draw, monkeypatch):
    labels = ["$x$", r"$\nonsense{$", "<script>", "_first", "\x1b[31mred", "two\nlines", "", "a\uffffb"]
    ax = draw(ConfusionAccumulator(labels=labels).update(labels, labels))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image := io.StringIO(), format="svg")
    for text in ["$x$", r"$\nonsense{$", "&lt;script&gt;", "_first", r"\x1b[31mred", r"two\nlines", '""', r"a\uffffb"]:
        assert f">{text}</text>" in image.getvalue().replace("&quot;", '"')
    assert_readable(ax, monkeypatch)


@pytest.mark.parametrize(("shift", "axis"), [(0, "linear"), (-14, "logit"), (10, "logit")])
def test_the_curve_shows_the_best_threshold_even_next_to_0_or_1(shift, axis, monkeypatch):
    true, logits = scored(shift=shift)
    probabilities = 1 / (1 + np.exp(-logits))
    acc = ThresholdAccumulator(scale="probability").update(true, probabilities)
    ax = plot.threshold_curve(acc)
    ((threshold, score),) = ax.lines[1].get_xydata()
    assert score == pytest.approx(metrics.f1_score(true, probabilities >= threshold))
    assert score == ax.lines[0].get_ydata().max()
    assert ax.get_xscale() == axis
    assert 0.1 < (ax.transData + ax.transAxes.inverted()).transform((threshold, score))[0] < 0.9
    assert names(ax.get_legend().get_texts()) == ["F1", "precision", "recall"]
    assert_readable(ax, monkeypatch)


@pytest.mark.parametrize("labels", [1, 2, 10, 300])
def test_multilabel_curves_are_those_of_the_worst_labels(labels, monkeypatch):
    acc = ThresholdAccumulator(labels, scale="logit").update(*scored((300, labels)))
    ax = plot.threshold_curve(acc)
    peaks = [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "o"]
    assert sorted(peaks) == sorted(acc.best_threshold().score)[:10]
    assert_readable(ax, monkeypatch)


@pytest.mark.parametrize("thresholds", [None, [0.5], [0, 1]])
@pytest.mark.parametrize(
    ("true", "scores"), [([0, 0], [0.2, 0.7]), ([1], [1.0]), ([0, 1], [0, 1e-200]), ([0, 1], [1 - 1e-15, 1])]
)
def test_odd_curves_are_readable(true, scores, thresholds, monkeypatch):
    acc = ThresholdAccumulator(scale="probability", thresholds=thresholds).update(true, scores)
    assert_readable(plot.threshold_curve(acc), monkeypatch)


@pytest.mark.parametrize(
    ("draw", "acc"),
    [
        (plot.confusion_matrix, ConfusionAccumulator()),
        (plot.classwise, ConfusionAccumulator(3)),
        (plot.classwise, MultilabelAccumulator()),
        (plot.threshold_curve, ThresholdAccumulator(scale="logit")),
    ],
)
def test_an_empty_accumulator_says_so(draw, acc):
    assert names(draw(acc).texts) == ["Nothing has been counted."]


@pytest.mark.parametrize(
    ("draw", "acc", "error", "message"),
    [
        (plot.confusion_matrix, MultilabelAccumulator(), TypeError, "draws a ConfusionAccumulator"),
        (plot.confusion_matrix, ConfusionAccumulator(matrix=False), ValueError, "matrix=False"),
        (plot.classwise, GroupedAccumulator(ConfusionAccumulator()), TypeError, r"total\(\)"),
        (plot.classwise, PairedAccumulator(), TypeError, r"\.a or \.b"),
        (plot.threshold_curve, ConfusionAccumulator(), TypeError, "draws a ThresholdAccumulator"),
    ],
)
def test_what_cannot_be_drawn_raises_and_opens_no_figure(draw, acc, error, message):
    with pytest.raises(error, match=message):
        draw(acc)
    assert not pyplot.get_fignums()


@pytest.mark.slow
def test_without_matplotlib_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from streamf1 import ConfusionAccumulator, plot\n"
        "plot.classwise(ConfusionAccumulator())"
    )
    assert "streamf1[plot]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize("draw", BY_CLASS)
def test_imagenet_is_readable(draw, data, monkeypatch):
    acc = ConfusionAccumulator().update(np.load(data / "imagenet_true.npy"), np.load(data / "imagenet_pred.npy"))
    assert_readable(draw(acc), monkeypatch)


def test_audioset_is_readable(data, monkeypatch):
    rows = [json.loads(line) for line in (data / "audioset_multilabel.jsonl").read_text().splitlines()]
    acc = MultilabelAccumulator().update_sets(*([row[side] for row in rows] for side in ("y_true", "y_pred")))
    ax = plot.classwise(acc)
    assert ax.get_title() == "F1 of 527 labels"
    assert [bar.get_height() for bar in ax.patches] == np.histogram(acc.f1(None), 20, (0, 1))[0].tolist()
    assert_readable(ax, monkeypatch)


def test_the_curves_mark_the_best_and_the_chosen_point(monkeypatch):
    true, logits = scored()
    acc = ThresholdAccumulator(scale="logit").update(true, logits)
    chosen = logits >= acc.threshold_for(precision=0.8).threshold
    precision, recall = metrics.precision_score(true, chosen), metrics.recall_score(true, chosen)
    for draw, point in ((plot.precision_recall, [recall, precision]), (plot.roc, [chosen[~true].mean(), recall])):
        ax = draw(acc, precision=0.8)
        marks = {line.get_marker(): line.get_xydata()[0].tolist() for line in ax.lines}
        assert marks["D"] == pytest.approx(point)
        assert "o" in marks
        assert_readable(ax, monkeypatch)
    x, y = ax.lines[0].get_data()
    assert metrics.auc(x, y) == pytest.approx(metrics.roc_auc_score(true, logits), abs=1e-4)


def test_groups_are_bars_worst_first_and_times_a_line(monkeypatch):
    def by(groups):
        return GroupedAccumulator(ConfusionAccumulator()).update([1, 1, 1, 0], [1, 0, 1, 0], groups=groups)

    ax = plot.groups(by(["$b$", "$b$", "a", "c"]), level=0.9)
    assert names(ax.get_yticklabels()) == ["$b$", "a", "c"]
    assert names(ax.child_axes[0].get_yticklabels())[-1].startswith("undefined")
    assert_readable(ax, monkeypatch)
    ax = plot.overview(by(["2024-03-01", "2024-03-01", "2024-01-05", "2024-02-01"]))
    assert ax.lines[0].get_ydata().tolist() == pytest.approx([1, np.nan, 2 / 3], nan_ok=True)
    assert_readable(ax, monkeypatch)


@pytest.mark.parametrize("name", [name for name in KINDS if name.split("-")[0] not in ("declared", "discovered")])
def test_every_kind_has_a_plot(name):
    assert plot.overview(KINDS[name].filled()).get_title()


def test_a_report_brings_its_display_names():
    report = ConfusionAccumulator().update([0, 1], [0, 0]).report(names={0: "cat", "1": "dog"})
    assert names(plot.confusion_matrix(report).get_yticklabels()) == ["cat", "dog"]
