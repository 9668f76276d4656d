"""Install the publishers' data and prompts."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("data"))
