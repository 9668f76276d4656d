"""Taking prompts out of a publisher's Python file, which is neither run nor kept."""

from __future__ import annotations

import ast
import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..files import read_json
from .catalogue import File

_FORMAT_VERSION = 1


def extracted(file: File, code: bytes) -> bytes:
    """A config layer with the file's prompts, and a digest by which an edit shows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the publisher's escape sequences
        module = ast.parse(code)
    sections: dict[str, dict[str, str]] = {}
    for place, variable in file.prompts.items():
        if (prompt := _assigned(module, variable)) is None:
            raise UserError(f"{file.path} assigns no plain string to {variable}. Please report this.")
        section, key = place.split(".")
        sections.setdefault(section, {})[key] = prompt
    layer = {"format_version": _FORMAT_VERSION, "digest": _digest(file, sections), **sections}
    return (json.dumps(layer, ensure_ascii=False, indent=2) + "\n").encode()


def is_as_extracted(file: File, path: Path) -> bool:
    layer = read_json(path)
    sections = {place.split(".")[0] for place in file.prompts}
    return layer.get("digest") == _digest(file, {name: layer.get(name) for name in sections})


def _digest(file: File, sections: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([file.blob, sections], sort_keys=True).encode()).hexdigest()


def _assigned(module: ast.Module, variable: str) -> str | None:
    function, _, name = variable.rpartition(".")
    statements: list[ast.AST] = list(module.body)
    if function:
        scopes = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
        statements = [node for scope in scopes if scope.name == function for node in ast.walk(scope)]
    value = None
    for node in statements:
        if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
            value = _string(node.value) or value
        elif isinstance(node, ast.AugAssign) and ast.unparse(node.target) == name:
            more = _string(node.value)
            value = value + more if value and more is not None else None
    return value


def _string(node: ast.expr) -> str | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _string(node.left), _string(node.right)
        return None if left is None or right is None else left + right
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
