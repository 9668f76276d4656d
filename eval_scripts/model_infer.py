"""Answer a benchmark with a local model, on transformers or vLLM."""

import sys

from newseval.cli import run_command

if __name__ == "__main__":
    sys.exit(run_command("infer"))
