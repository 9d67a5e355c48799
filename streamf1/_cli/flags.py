"""The flags that commands share, and a command whose help groups its flags by purpose."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import click

from streamf1._answers.checks import limits_of
from streamf1._cli import terminal
from streamf1._files.options import FLAGS, Options
from streamf1._report.gates import is_limit, score_name
from streamf1._text import quote

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(click.Option):
    """A flag that --help lists under a heading."""

    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


class Command(click.Command):
    """A command that groups its help, and warns of a flag that is given twice."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "section", "Output")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, click.Option) and _keeps_last(option):
                name = " or ".join([option.opts[-1], *option.secondary_opts])
                terminal.say("Warning: ", f"{name} is given {times} times, and only the last counts.", "yellow")
        return super().parse_args(ctx, args)


def _keeps_last(option: click.Option) -> bool:
    """Whether a second use of the flag could undo the first."""
    return not option.multiple and (not option.is_flag or bool(option.secondary_opts))


def reading_flags(
    *only: str, repeatable: tuple[str, ...] = (), hidden: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Add all the reading flags to a command, or only those named. Each arrives as its keyword of `score_files`.

    A flag in `repeatable` may be given several times, and arrives as a tuple. One in `hidden` is left out of
    the help, and the library says why it does not apply.
    """

    def decorate(function: Function) -> Function:
        for name in reversed(only or FLAGS):
            function = _option(name, name in repeatable, name in hidden)(function)
        return function

    return decorate


def _option(name: str, repeatable: bool, hidden: bool) -> Callable[[Function], Function]:
    declared, default = FLAGS[name], getattr(Options, name)
    spelled = "--" + name.replace("_", "-")
    keywords: dict[str, Any] = {"cls": Option, "section": declared.section, "help": declared.help, "hidden": hidden}
    if declared.metavar is None:
        spelled += f"/{declared.off}" if declared.off else ""
        return click.option(spelled, name, is_flag=True, default=default, **keywords)
    keywords |= {"multiple": True} if repeatable else {"default": default}
    return click.option(spelled, name, metavar=declared.metavar, type=declared.type, **keywords)


def option(section: str, *names: str, **keywords: Any) -> Callable[[Function], Function]:
    """A flag that --help lists under this heading."""
    return click.option(*names, cls=Option, section=section, **keywords)


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for add in reversed(options):
            function = add(function)
        return function

    return decorate


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def share(text: str) -> float:
    """A value from 0 to 1."""
    if not 0 <= _number_or_nan(text) <= 1:
        raise click.BadParameter(f"{quote(text)}. Give a number from 0 to 1: 90% is 0.9.")
    return float(text)


def _costs(text: str) -> tuple[float, ...]:
    costs = tuple(map(_number_or_nan, text.split(",")))
    if len(costs) != 2 or not all(0 <= cost < math.inf for cost in costs) or not any(costs):
        raise click.BadParameter(f"{quote(text)}. Give the cost of a false alarm and of a miss, as in 1,20.")
    return costs


def _gate(text: str) -> tuple[str, float]:
    """A score's name, and the least value that it may have."""
    typed, _, value = text.rpartition("=")
    if not typed or not is_limit(_number_or_nan(value), limits_of(score_name(typed))):
        raise click.BadParameter(f"{quote(text)}. Give a score's name and a value up to 1, as in macro=0.8.")
    return typed.strip(), float(value)


_GOAL = "Choosing a threshold"
goal_flags = _all_of(
    option(_GOAL, "--precision", type=share, metavar="P", help="The most recall at this precision or more."),
    option(_GOAL, "--recall", type=share, metavar="R", help="The most precision at this recall or more."),
    option(_GOAL, "--costs", type=_costs, metavar="FP,FN", help="The least cost of false alarms and misses."),
)
_GATE = "Exit with 1 if a score is lower or undefined, as in f1_macro=0.8 or f1/spam=0.5. May be repeated."
gate_flags = _all_of(
    option("Gates", "--fail-under", "gates", type=_gate, multiple=True, metavar="NAME=VALUE", help=_GATE),
    option("Gates", "--each-group", is_flag=True, help="--fail-under also holds for each group that has the score."),
)
output_flags = _all_of(
    click.option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
    click.option("-o", "--output", metavar="FILE", help="Also write the report, as .html, .md or .json."),
    click.option("--rows", type=int, default=20, metavar="N", help="Print up to N classes or groups, and not 20."),
)
report_flags = _all_of(
    gate_flags,
    click.option("--interval", is_flag=True, help="Add 95% confidence intervals."),
    output_flags,
    click.option("--plot", metavar="IMAGE", help="Draw the result in a .png, .svg or .pdf file."),
)
save_flag = click.option("--save", metavar="STATE", help="Save the counts, for merge, report and compare.")
