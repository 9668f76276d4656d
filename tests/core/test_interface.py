"""Every public module, name, argument and flag of a release keeps working."""

import argparse
import importlib
import sys

import pytest

import interface
from support import REPO, SCRIPTS, read_json

RELEASED = read_json(REPO / "tests/stored/interface_0.1.0.json")


def test_the_released_names_stand():
    assert len(RELEASED["names"]) > 100
    assert list(interface.broken_names("newseval", RELEASED["names"])) == []


def test_the_released_scripts_and_flags_stand():
    assert list(interface.broken_flags(interface.commands(), RELEASED["flags"])) == []
    assert all((SCRIPTS / command.split()[0]).is_file() for command in RELEASED["flags"])


SAMPLE = """
import abc
LIMIT = 1
def ask(a, b=1, *, c=2): ...
class Store(abc.ABC):
    def __init__(self, path): self.path = path
    @abc.abstractmethod
    def save(self, rows): ...
"""


@pytest.fixture
def breaks(tmp_path, monkeypatch):
    """What is found broken when SAMPLE, released as `sample/m.py`, is replaced by other files."""

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] == "sample"]:
            del sys.modules[name]

    def install(version, files):
        forget()
        for name, text in {"__init__.py": "", **files}.items():
            path = tmp_path / version / "sample" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path / version)
        importlib.invalidate_caches()

    def after(files):
        install("old", {"m.py": SAMPLE})
        released = interface.names("sample")
        install("new", files)
        return list(interface.broken_names("sample", released))

    yield after
    forget()


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("LIMIT", "CAP", "LIMIT is gone"),
        ("(a, b=1,", "(x, b=1,", "ask("),
        ("b=1", "b", "ask("),
        ("b=1, *", "z=0, b=1, *", "ask("),
        ("b=1, *", "*, b=1", "ask("),
        ("c=2", "c=2, d", "ask("),
        ("c=2", "d=2", "ask("),
        ("self.path", "self.file", "Store.path is gone"),
        ("self, path", "self, path, mode", "Store("),
        ("self, rows", "self", "Store.save("),
        ("rows): ...", "rows): ...\n    @abc.abstractmethod\n    def load(self): ...", "define load"),
    ],
)
def test_a_break_is_found(breaks, old, new, found):
    (only,) = breaks({"m.py": SAMPLE.replace(old, new)})
    assert found in only


def test_a_moved_module_is_found(breaks):
    assert breaks({"n.py": SAMPLE}) == ["sample.m is gone"]


@pytest.mark.parametrize(
    "files",
    [
        {"m.py": SAMPLE.replace("= 1", "= 2").replace("*, c=2", "z=0, c=3, *, d=4")},
        {"m/__init__.py": "from ._x import LIMIT, Store, ask", "m/_x.py": SAMPLE},
        {"m.py": SAMPLE.replace("Store", "_Base") + "class Store(_Base): ..."},
        {"m.py": SAMPLE.replace("ask", "request") + "ask = request"},
    ],
    ids=["optional", "re-exported", "inherited", "aliased"],
)
def test_what_breaks_no_caller_passes(breaks, files):
    assert breaks(files) == []


@pytest.mark.parametrize(
    ("step", "flag", "settings", "found"),
    [
        ("go", "--mode", {"choices": "abc", "nargs": "+"}, []),
        ("go", "--mode", {}, []),
        ("run", "--mode", {}, ["x go is gone"]),
        ("go", "--kind", {}, ["x go --mode is gone"]),
        ("go", "--mode", {"choices": "a"}, ["x go --mode takes fewer choices"]),
        ("go", "--mode", {"required": True}, ["x go --mode is now required"]),
        ("go", "--mode", {"action": "store_true"}, ["x go --mode takes another number of values"]),
    ],
)
def test_a_changed_flag(step, flag, settings, found):
    def flags(step, flag, **settings):
        parser = argparse.ArgumentParser()
        parser.add_subparsers().add_parser(step).add_argument(flag, **settings)
        return interface.flags(parser, "x")

    released = flags("go", "--mode", choices="ab")
    assert list(interface.broken_flags(flags(step, flag, **settings), released)) == found
