import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamf1._cli.commands import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in a folder that holds adverts.csv: 90 Realtor and 10 People, all called Realtor."""
    monkeypatch.chdir(tmp_path)
    rows = "Realtor,Realtor\n" * 90 + "People,Realtor\n" * 10
    (tmp_path / "adverts.csv").write_text(f"y_true,y_pred\n{rows}")

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def ask(run, tmp_path):
    """Runs a command with --json, beside the manual's made-up payments.csv and tickets.csv, and gives its answer."""
    for name in ("payments.csv", "tickets.csv"):
        shutil.copy(Path(__file__).parents[2] / "docs/examples" / name, tmp_path)

    def ask(line, status=0):
        return json.loads(run(*line.split(), "--json", status=status).stdout, parse_constant=pytest.fail)

    return ask
