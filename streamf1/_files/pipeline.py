"""Counts the chunks that the readers give, in the order of the files."""

from contextlib import closing
from functools import partial
from typing import Any

from streamf1._files.coding import encode
from streamf1._files.options import Options
from streamf1._files.readers import Reading
from streamf1._files.sources import log
from streamf1._files.tally import Tally

_ROLES = {"true": "Truth", "pred": "prediction", "score": "score", "weight": "weight", "group": "group"}


def run(options: Options) -> Any:
    reading = Reading(options)
    tally = Tally(options, reading.name)
    stated: set[str] = set()
    with closing(reading.map(partial(encode, threshold=options.threshold))) as results:
        for source, rows in results:
            choice = ", ".join(f"{_ROLES.get(role, role)}: {title}" for role, title in rows.batch.titles.items())
            if (options.files or options.id) and choice not in stated:
                log.info("%s%s.", choice, f" (from {source.name})" if stated else "")
                stated.add(choice)
            tally.add(rows)
    return tally.finish()
