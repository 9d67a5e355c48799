"""The commands."""

from typing import Any

import click

import streamf1
from streamf1._answers.checks import STATE_OPTIONS, check_names, first_state
from streamf1._answers.targets import STATE, Target, check_targets
from streamf1._cli import terminal
from streamf1._cli.flags import (
    Command,
    gate_flags,
    goal_flags,
    option,
    output_flags,
    reading_flags,
    report_flags,
    save_flag,
    share,
)
from streamf1._cli.output import Outputs
from streamf1._files.states import merge_states
from streamf1._report.gates import check_each_group, score_name
from streamf1._urls import shown


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  streamf1 {line}" for line in lines)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_examples(
        "score predictions.csv --interval --output report.html",
        "thresholds payments.csv --score risk --scale probability --precision 0.9",
        "compare answers.csv --pred old --pred new --fail-if-worse",
        "score day1.parquet --save day1.f1",
        "merge day1.f1 day2.f1 --output week.f1",
        "report week.f1 --fail-under macro=0.8",
    ),
)
@click.version_option(streamf1.__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Exact F1 scores for prediction files of any size.

    The exit status is 0, 1 if a gate fails, or 2 for bad input.
    """


@cli.command(
    cls=Command,
    epilog=_examples(
        "score predictions.csv",
        "score results.jsonl.gz --true gold --pred answer --labels-from-truth --group-by model",
        "score scores.tsv --score probability --threshold 0.5 --pos-label spam --interval",
        "score --true-file answers.csv --pred-file submission.csv --id id",
        "score tagged.conll --spans --output report.html",
        "score spark-output/ --json --fail-under macro=0.8",
    ),
)
@click.argument("paths", nargs=-1, metavar="FILE...")
@reading_flags(hidden=("scale",))
@report_flags
@save_flag
def score(paths: tuple[str, ...], **flags: Any) -> None:
    """Score files of predictions.

    Each FILE is CSV, TSV, JSON Lines, JSON, Parquet, Arrow, .xlsx or CoNLL, a folder of those, a URL, or - for
    standard input. Text may be compressed as .gz, .zst or .bz2.
    """
    with terminal.session() as logged:
        _evaluate(paths, flags, logged)


_NOT_FOR_SCORES = "pred", "threshold", "matrix", "spans", "scheme", "strict", "labels", "labels_from_truth"


@cli.command(
    cls=Command,
    epilog=_examples(
        "thresholds payments.csv --score risk --scale probability --precision 0.9",
        "thresholds mail.parquet --score margin --scale logit --pos-label spam --costs 20,1",
        "thresholds payments.csv --score risk --scale probability --group-by country --plot curve.png",
    ),
)
@click.argument("paths", nargs=-1, metavar="FILE...")
@goal_flags
@reading_flags(hidden=_NOT_FOR_SCORES)
@report_flags
@save_flag
def thresholds(paths: tuple[str, ...], **flags: Any) -> None:
    """Choose a threshold, and give ROC-AUC and average precision.

    Each FILE has true labels and scores, in any format that score reads. --score and --scale are needed.
    """
    with terminal.session() as logged:
        if flags["scale"] is None:
            raise ValueError(
                "Say what the scores are: --scale probability if they lie from 0 to 1, or else --scale logit."
            )
        _evaluate(paths, flags, logged)


@cli.command(
    cls=Command,
    epilog=_examples(
        "compare answers.csv --pred old --pred new --fail-if-worse --margin 0.01",
        "compare model-*.jsonl --true-file gold.csv --id id --labels-from-truth",
        "compare old.conll new.conll --spans --output comparison.md",
        "compare monday.csv tuesday.csv --unpaired",
        "compare old.f1 new.f1 --metric recall_macro",
    ),
)
@click.argument("paths", nargs=-1, metavar="FILE...")
@option("Comparing", "--metric", metavar="NAME", help="By default f1_macro, or f1_micro for spans.")
@option("Comparing", "--unpaired", is_flag=True, help="The files have different rows, such as two days.")
@reading_flags(repeatable=("pred", "score"), hidden=("pred_file", "matrix"))
@option("Gates", "--fail-if-worse", is_flag=True, help="Exit with 1 if a model's whole interval is below 0.")
@option("Gates", "--margin", type=share, metavar="D", help="Fail only if that interval is below -D.")
@gate_flags
@output_flags
def compare(paths: tuple[str, ...], fail_if_worse: bool, margin: float | None, **flags: Any) -> None:
    """Rank models, and say which differences are real.

    All are scored on the same rows, unless --unpaired is given. Repeat --pred or --score for each model's column,
    or give a FILE for each model: its predictions, or a state that score saved with --cluster-by. The first model
    is the baseline. The others are tested against it, and must pass the gates.
    """
    with terminal.session() as logged:
        if margin is not None and not fail_if_worse:
            raise ValueError("--margin needs --fail-if-worse.")
        outputs, gates = Outputs.take(paths, flags), _take_gates(flags, are_states=first_state(paths) is not None)
        with terminal.progress_bar() as progress:
            board = streamf1.compare(*paths, **flags, progress=progress)
        outputs.deliver(board, logged, board.failures((margin or 0.0) if fail_if_worse else None, **gates))


@cli.command(cls=Command, epilog=_examples("merge shard-*.f1 --output all.f1"))
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@click.option("-o", "--output", "target", required=True, metavar="STATE", help="Where to save the sum.")
def merge(states: tuple[str, ...], target: str) -> None:
    """Add up saved counts."""
    with terminal.session():
        check_targets(Target("--output", target, STATE))
        total = merge_states(states, output=target)
        total.save(target)
        terminal.log.info("Saved the counts of %s rows to %s.", f"{total.n_samples:,}", shown(target))


@cli.command(
    cls=Command,
    epilog=_examples(
        "report all.f1 --interval --output report.html",
        "report shard-*.f1 --pos-label spam --fail-under binary=0.9",
        "report scores.f1 --recall 0.8",
    ),
)
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@reading_flags(*STATE_OPTIONS, hidden=("ignore_case",))
@goal_flags
@report_flags
def report(states: tuple[str, ...], **flags: Any) -> None:
    """Report on saved counts of any kind, added up."""
    with terminal.session() as logged:
        _evaluate(states, flags, logged, are_states=True)


def _evaluate(paths: tuple[str, ...], flags: dict[str, Any], logged: list[str], *, are_states: bool = False) -> None:
    """All that score, thresholds and report do."""
    outputs = Outputs.take(paths, flags)
    if not are_states and (state := first_state(paths)):
        raise ValueError(f"{shown(state)}: this holds saved counts, not predictions. Read it with streamf1 report.")
    gates = _take_gates(flags, are_states)
    with terminal.progress_bar() as progress:
        answer = streamf1.evaluate(merge_states(paths) if are_states else paths, **flags, progress=progress)
    with terminal.warnings_of_groups(logged):
        failures = answer.failures(**gates)
    outputs.deliver(answer, logged, failures)


def _take_gates(flags: dict[str, Any], are_states: bool) -> dict[str, Any]:
    """Remove the keywords of `failures`. A mistake in them is refused before the files are read."""
    under, each_group = flags.pop("gates"), flags.pop("each_group")
    check_each_group(each_group, bool(under), has_groups=bool(are_states or flags["group_by"] or flags["time"]))
    if not are_states:
        check_names([score_name(name) for name, _ in under], are_binned=flags["scale"] is not None)
    return {"under": under, "each_group": each_group}
