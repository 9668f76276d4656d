"""Compare runs: a table, a page and a workbook."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("report"))
