"""Rate any texts on any criterion, with Themis or another judge."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("themis"))
