"""The commands and their flags."""

from pathlib import Path
from typing import Any

import click

from streamf1._cli import output, terminal
from streamf1._cli.flags import Command, Function, reading_flags
from streamf1._cli.gates import Gate
from streamf1._cli.targets import IMAGE, STATE, Target, check_targets
from streamf1._files import score_files
from streamf1._files.states import merge_states
from streamf1._version import __version__


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  streamf1 {line}" for line in lines)


def _report_options(command: Function) -> Function:
    options = [
        click.option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
        click.option("--plot", metavar="IMAGE", help="Draw the result in a .png, .svg or .pdf file."),
        click.option(
            "--fail-under",
            "gates",
            type=Gate.parse,
            multiple=True,
            metavar="NAME=VALUE",
            help="Exit with 1 if a score is lower, as in macro=0.8. May be repeated.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_examples(
        "score predictions.csv",
        "score day1.parquet --save day1.f1",
        "merge day1.f1 day2.f1 --output week.f1",
        "report week.f1 --fail-under macro=0.8",
    ),
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Exact F1 scores for prediction files of any size.

    The exit status is 0, 1 if a score is below --fail-under, or 2 for bad input.
    """


@cli.command(
    cls=Command,
    epilog=_examples(
        "score predictions.csv",
        "score results.jsonl.gz --true gold --pred answer --group-by model",
        "score scores.tsv --score probability --threshold 0.5 --pos-label spam",
        "score --true-file labels.npy --pred-file logits.npy",
        "score spark-output/ --json --fail-under macro=0.8",
    ),
)
@click.argument("paths", nargs=-1, metavar="FILE...")
@reading_flags()
@click.option("--save", metavar="STATE", help="Save the counts, for merge and report.")
@_report_options
def score(
    save: str | None,
    as_json: bool,
    plot: str | None,
    gates: tuple[Gate, ...],
    **options: Any,
) -> None:
    """Score files of predictions.

    Each FILE is CSV, TSV, JSON Lines, JSON, Parquet or Arrow, a folder of those, or - for standard input.
    Text may be compressed as .gz, .zst or .bz2.
    """
    with terminal.session():
        inputs = [*options["paths"], options["true_file"], options["pred_file"]]
        output.check_plot(plot)
        check_targets(Target("--save", save, STATE), Target("--plot", plot, IMAGE), inputs=inputs)
        with terminal.progress_bar() as progress:
            accumulator = score_files(**options, progress=progress)
        view = output.View(accumulator, options["pos_label"], bool(options["ignore_case"]))
        view.deliver(as_json=as_json, plot=plot, gates=gates, save=save)


@cli.command(cls=Command, epilog=_examples("merge shard-*.f1 --output all.f1"))
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@click.option("-o", "--output", "target", required=True, metavar="STATE", help="Where to save the sum.")
def merge(states: tuple[str, ...], target: str) -> None:
    """Add up saved counts."""
    with terminal.session():
        check_targets(Target("--output", target, STATE))
        total = merge_states(states, output=target)
        total.save(Path(target))
        terminal.log.info("Saved the counts of %s rows to %s.", f"{total.n_samples:,}", target)


@cli.command(
    cls=Command, epilog=_examples("report all.f1", "report shard-*.f1 --pos-label spam --fail-under binary=0.9")
)
@click.argument("states", nargs=-1, required=True, metavar="STATE...")
@reading_flags("pos_label")
@_report_options
def report(
    states: tuple[str, ...], pos_label: str | None, as_json: bool, plot: str | None, gates: tuple[Gate, ...]
) -> None:
    """Report on saved counts, added up."""
    with terminal.session():
        output.check_plot(plot)
        check_targets(Target("--plot", plot, IMAGE), inputs=states)
        output.View(merge_states(states), pos_label).deliver(as_json=as_json, plot=plot, gates=gates)
