"""Run the command line in this process."""

import shlex

from click.testing import CliRunner

from prmdb.cli import main


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
