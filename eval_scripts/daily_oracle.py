"""Turn news into forecasting questions, retrieve articles for them, and have a model forecast."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("oracle"))
