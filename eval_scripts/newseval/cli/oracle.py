"""Turn news into forecasting questions, retrieve articles for them, and have a model forecast."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from . import oracle_news
from .parser import add_root

if TYPE_CHECKING:
    from ..settings import Settings


def add_flags(parser: ArgumentParser) -> None:
    shared = ArgumentParser(add_help=False)
    add_root(shared)
    subparsers = parser.add_subparsers(title="steps", metavar="STEP", required=True)
    oracle_news.add_commands(subparsers, [shared])


def run(args: Namespace, settings: Settings) -> int:
    return args.run(args, settings)
