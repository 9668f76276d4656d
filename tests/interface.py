"""What a release promises its callers, and whether the code still keeps that promise.

To record a release, run this in a checkout of it:
    PYTHONPATH=eval_scripts python tests/interface.py > tests/stored/interface_VERSION.json
"""

import argparse
import functools
import inspect
import json
from importlib import import_module
from pathlib import Path

import griffe

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _source(package):
    folder = Path(import_module(package).__file__).parents[1]
    return griffe.load(package, search_paths=[folder], allow_inspection=False)


def _signature(value):
    # A pydantic model may put off working out its fields until it is first used.
    if hasattr(value, "model_rebuild"):
        value.model_rebuild()
    return inspect.signature(value)


def _parameters(value):
    """As `a, b=, *, c`. Annotations and the values of defaults bind no caller."""
    try:
        signature = _signature(value)
    except (TypeError, ValueError):
        return None
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=None", "=")


def _public(parent, live, prefix=""):
    for name, member in parent.members.items():
        exported = parent.is_module and name in (parent.exports or ())
        special = name.startswith("__") and name not in ("__all__", "__init__", "__post_init__")
        if not exported and (member.is_alias or member.is_module or (name[0] == "_" and not special)):
            continue
        if not getattr(member, "runtime", True):
            continue
        value = getattr(live, name, None)
        yield prefix + name, None if member.is_attribute else _parameters(value)
        if member.is_class:
            yield from _public(member, value, f"{prefix}{name}.")
            if inspect.isabstract(value):
                yield f"{prefix}{name}:abstract", " ".join(sorted(value.__abstractmethods__))


def names(package):
    """For each public module, its public names, each with its parameters if it can be called."""
    found, modules = {}, [_source(package)]
    for module in modules:
        found[module.path] = dict(_public(module, import_module(module.path)))
        inner = (each for each in module.members.values() if not each.is_alias and each.is_module)
        modules += sorted((each for each in inner if each.name[0] != "_"), key=lambda each: each.name)
    return found


def _takes_every_call(value, old):
    """Whether the longest and the shortest calls that `old` took, by position and by name, still bind."""
    try:
        new = _signature(value)
    except (TypeError, ValueError):
        return False
    released = inspect.signature(eval(f"lambda {old.replace('=', '=None')}: 0")).parameters.values()
    kinds = {each.kind for each in new.parameters.values()}
    if any(
        each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.kind not in kinds for each in released
    ):
        return False
    named = [each for each in released if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    for given in (named, [each for each in named if each.default is each.empty]):
        for by_position in (_POSITIONAL, _POSITIONAL[:1]):
            try:
                bound = new.bind(
                    *(each.name for each in given if each.kind in by_position),
                    **{each.name: each.name for each in given if each.kind not in by_position},
                )
            except TypeError:
                return False
            if any(isinstance(got, str) and got != name for name, got in bound.arguments.items()):
                return False
    return True


def broken_names(package, released):
    """What a caller of the `released` names would trip over."""
    source = _source(package)

    def declared(owner, name):
        """An attribute that only instances have shows in the source alone."""
        for base in inspect.getmro(owner) if inspect.isclass(owner) else ():
            top, _, inner = f"{base.__module__}.{base.__qualname__}".partition(".")
            if top == package and name in source[inner].members:
                return True
        return False

    for path, members in released.items():
        try:
            module = import_module(path)
        except ModuleNotFoundError:
            yield f"{path} is gone"
            continue
        for dotted, old in members.items():
            *parents, name = dotted.removesuffix(":abstract").split(".")
            owner = functools.reduce(lambda inner, part: getattr(inner, part, None), parents, module)
            if not hasattr(owner, name):
                if old is not None or not declared(owner, name):
                    yield f"{path}.{dotted} is gone"
            elif dotted.endswith(":abstract"):
                if more := set(getattr(getattr(owner, name), "__abstractmethods__", ())) - set(old.split()):
                    yield f"{path}.{name} makes its subclasses define {', '.join(sorted(more))}"
            elif old is not None and not _takes_every_call(getattr(owner, name), old):
                yield f"{path}.{dotted}({old}) is now ({_parameters(getattr(owner, name))})"


def flags(parser, command):
    """For a command and each of its subcommands, what every flag takes."""
    found = {command: {}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                found |= flags(inner, f"{command} {name}")
            continue
        takes = {"nargs": action.nargs, "choices": action.choices and list(action.choices)}
        takes = {key: value for key, value in takes.items() if value is not None}
        for spelling in action.option_strings or [action.dest]:
            found[command][spelling] = takes | ({"required": True} if action.required else {})
    return found


def commands():
    """The flags of every script, under its file name and its name after `newseval`."""
    from newseval.cli.parser import Parser, add_root
    from newseval.paths import SCRIPTS

    found = {}
    for name, script in SCRIPTS.items():
        parser = Parser()
        add_root(parser)
        import_module(f"newseval.cli.{name}").add_flags(parser)
        found |= flags(parser, f"{script} ({name})")
    return found


def _counts(nargs):
    return {None: {1}, "?": {0, 1}, "+": {1, 2, 3}, "*": {0, 1, 2, 3}}.get(nargs, {nargs})


def broken_flags(present, released):
    for command, olds in released.items():
        if command not in present:
            yield f"{command} is gone"
            continue
        for flag, old in olds.items():
            new = present[command].get(flag)
            if new is None:
                yield f"{command} {flag} is gone"
            elif not _counts(old.get("nargs")) <= _counts(new.get("nargs")):
                yield f"{command} {flag} takes another number of values"
            elif "choices" in new and not set(old.get("choices", [object])) <= set(new["choices"]):
                yield f"{command} {flag} takes fewer choices"
        for flag, new in present[command].items():
            if new.get("required") and not olds.get(flag, {}).get("required"):
                yield f"{command} {flag} is now required"


if __name__ == "__main__":
    parts = []
    for title, part in {"names": names("newseval"), "flags": commands()}.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        parts.append(f'"{title}": {{\n{lines}\n}}')
    print("{" + ",\n".join(parts) + "}")
