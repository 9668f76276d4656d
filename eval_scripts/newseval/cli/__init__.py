"""The command line: flags in, text and an exit code out. The parsed `Namespace` stops in this package."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module

from .. import __version__, paths
from ..messages import UserError, harmless_output, notice
from .commands import COMMANDS
from .flags import Parser, add_root


def main(argv: Sequence[str] | None = None) -> int:
    """The installed `newseval` command."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = Parser(prog="newseval", description="Evaluate language models for news work.")
    parser.add_argument("--version", action="version", version=__version__)
    scripts = "; ".join(f"{name} is {script}" for name, script in paths.SCRIPTS.items())
    parser.add_argument("command", choices=paths.SCRIPTS, help=scripts)
    name = parser.parse_args(words[:1]).command
    return run_command(name, words[1:], f"newseval {name}")


def run_command(name: str, argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    """Run one of `paths.SCRIPTS`, and give its exit code. What the user can mend shows no traceback."""
    words = list(sys.argv[1:] if argv is None else argv)
    gated = name in ("run", "report", "oracle") and "--gate" in words
    for stream in (sys.stdout, sys.stderr):
        # A console that cannot show Chinese must not crash a finished run.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with harmless_output(), _sigterm_as_interrupt():
        try:
            with _without_stale_verdict(words) if gated else nullcontext():
                code = _parse_and_run(name, words, prog)
            sys.stdout.flush()
            return code
        except UserError as error:
            notice(f"Error: {error}")
            return error.exit_code
        except ModuleNotFoundError as error:
            missing = f"the package {error.name} is not installed for {sys.executable}"
            remedy = "reinstall newseval" if paths.INSTALLED else "run `pip install .` in the clone"
            notice(f"Error: {missing}. To get it, {remedy}.")
            return 2
        except BrokenPipeError:
            # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except OSError as error:
            if not error.filename:
                raise
            remedy = "Check the path and its permissions."
            notice(f"Error: cannot use {error.filename}: {error.strerror}. {remedy}")
            return 2
        except KeyboardInterrupt as interrupt:
            fresh = " without --fresh" if "--fresh" in words else ""
            notice(f"Interrupted. All that had finished is kept; run the same command{fresh} to go on.")
            return 143 if isinstance(interrupt, _Terminated) else 130


def make_parser(name: str, prog: str | None = None) -> Parser:
    """The flags of one of `paths.SCRIPTS`. Its default `command` is the function that runs the script."""
    if name in COMMANDS:
        add_flags, command = COMMANDS[name]
        description = command.__doc__
    else:
        module = import_module(f"{__name__}.{name}")
        add_flags, command, description = module.add_flags, module.run, module.__doc__
    parser = Parser(prog=prog, description=description)
    # `choices` reads these flags for every script, and some scripts lack them.
    parser.set_defaults(root=None, run_name=None, output_dir=None, max_cost=None)
    parser.set_defaults(batch=False, no_wait=False, gate=False, command=command)
    add_root(parser)
    add_flags(parser)
    return parser


def _parse_and_run(name: str, words: list[str], prog: str | None) -> int:
    if name in ("api", "check", "report", "score"):
        # Nearly all that these make lives to their end, so sweeping it, above all at exit, is lost time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    args = make_parser(name, prog).parse_args(words)

    from ..config import Settings
    from ..models.base import ModelRetired
    from ..workflows.remedies import CommandLine

    args.typed, settings = CommandLine(name, words, args.root), Settings(args.root)
    try:
        return args.command(args, settings)
    except ModelRetired as error:
        from .choices import explained

        raise UserError(explained(error, args, settings)) from None


class _Terminated(KeyboardInterrupt):
    pass


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM then keeps the paid calls that are under way, as Ctrl-C does."""

    def terminated(*_: object) -> None:
        raise _Terminated

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminated))
        yield


@contextmanager
def _without_stale_verdict(words: Sequence[str]) -> Iterator[None]:
    """However a gated command ends, its folder holds no earlier report for a CI job to publish.

    It reads its few flags itself, since a mistake in another flag must leave no verdict either.
    """
    parser = Parser(add_help=False)
    for flag in ("--root", "--report_dir", "--lang"):
        parser.add_argument(flag, nargs="?")
    parser.add_argument("--format", nargs="?", action="append", default=[])
    parser.add_argument("--dry_run", "--help", "-h", action="store_true")
    args = parser.parse_known_args(words)[0]
    if args.dry_run:
        yield
        return
    from ..report.write import write_no_verdict
    from ..workflows.reporting import report_folder

    folder = report_folder(args.report_dir, paths.expanded(args.root or paths.default_root()) / "output")
    lang = "zh" if (args.lang or "").lower().startswith("zh") else "en"
    write_no_verdict(folder, args.format, "The command did not finish.", lang)
    try:
        yield
    except UserError as error:
        write_no_verdict(folder, args.format, str(error), lang)
        raise
