"""The reading flags, made from the library's options, and a command whose help groups its flags by purpose."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import click

from streamf1._cli import terminal
from streamf1._files.options import FLAGS, Options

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


def reading_flags(*only: str, repeatable: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Add all the reading flags to a command, or only those named. Each arrives as its keyword of `score_files`.

    A flag in `repeatable` may be given several times, and arrives as a tuple.
    """

    def decorate(function: Function) -> Function:
        for name in reversed(only or FLAGS):
            function = _option(name, name in repeatable)(function)
        return function

    return decorate


def _option(name: str, repeatable: bool) -> Callable[[Function], Function]:
    declared, default = FLAGS[name], getattr(Options, name)
    spelled = "--" + name.replace("_", "-")
    keywords: dict[str, Any] = {"cls": Option, "section": declared.section, "help": declared.help}
    if declared.metavar is None:
        spelled += f"/{declared.off}" if declared.off else ""
        return click.option(spelled, name, is_flag=True, default=default, **keywords)
    keywords |= {"multiple": True} if repeatable else {"default": default}
    return click.option(spelled, name, metavar=declared.metavar, type=declared.type, **keywords)
