"""Answer a benchmark through a chat API, in threads."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("api"))
