"""Score saved answers, and with --gpt_eval have a judge grade them first."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("score"))
