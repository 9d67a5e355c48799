"""--fail-under."""

import math
from typing import Any, NamedTuple

import click

from streamf1._text import quote

_NAMES = ("macro", "micro", "weighted", "binary", "samples", "accuracy", "mcc")
_NEEDS = {"binary": "Name the positive label with --pos-label.", "samples": "It is for lists of labels only."}


class Gate(NamedTuple):
    name: str
    least: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        name, _, value = text.partition("=")
        try:
            gate = cls(name.strip().lower(), float(value))
        except ValueError:
            gate = cls(name, math.nan)
        if gate.name not in _NAMES or not -1 <= gate.least <= 1:
            raise click.BadParameter(
                f"{quote(text)}. Give one of {', '.join(_NAMES)} and a value up to 1, as in macro=0.8."
            )
        return gate

    def failure(self, report: dict[str, Any]) -> str | None:
        """Why the report does not pass, if it does not."""
        scores = report | report["f1"]
        if self.name not in scores:
            raise ValueError(f"--fail-under: there is no {self.name} score. {_NEEDS.get(self.name, 'Use another.')}")
        value = scores[self.name]
        if value is None:
            return f"{self.name} is undefined, so it does not reach {self.least}."
        shown = round(value, 4) if round(value, 4) < self.least else value
        return f"{self.name} is {shown}, which is under {self.least}." if value < self.least else None
