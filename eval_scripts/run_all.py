"""Answer, judge, score and report in one go."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("run"))
