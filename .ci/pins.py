"""Prints what the tests need, with each lower bound in pyproject.toml made into an exact version."""

import re
import tomllib
from pathlib import Path


def name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].removesuffix("-cpu")  # xgboost-cpu is a build of xgboost.


project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
dev = extras.pop("dev")
declared = {line for lines in (project["dependencies"], *extras.values()) for line in lines}
# What only `dev` names, such as pandas, is promised to no user, and may take any version that fits.
others = [line for line in dev if name(line) not in map(name, declared)]
print(*sorted(line.replace(">=", "==") for line in declared), *others, sep="\n")
