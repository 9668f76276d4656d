"""Imports point one way, and the two lists of requirements agree."""

import ast
import re
from importlib.util import resolve_name

from support import REPO, SCRIPTS

LAYERS = [
    ["cli"],
    ["report", "_feeds"],
    ["steps"],
    ["benchmarks", "official"],
    ["runner"],
    ["journal", "progress", "spend"],
    ["models"],
    ["runs", "replies", "agreement", "settings"],
    ["files", "stats", "reasoning", "_markers"],
    ["_sentences", "errors", "notices", "paths", "__init__", "__version__"],
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """Each import in the package, as the part that makes it and the dotted name that it loads."""
    for path in (SCRIPTS / "newseval").rglob("*.py"):
        parts = path.relative_to(SCRIPTS).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts[1], f"{module}.{each.name}") for each in node.names)


def test_imports_point_down():
    edges = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("newseval.")}
    assert ("cli", "steps") in edges
    assert {(part, target) for part, target in edges if DEPTH[target] < DEPTH[part]} == set()


def test_a_benchmark_knows_no_http_or_torch():
    used = {name.split(".")[0] for part, name in imports() if part == "benchmarks"}
    assert "pydantic" in used
    assert not used & {"requests", "openai", "http", "socket", "torch", "transformers", "vllm"}


def test_requirements_txt_holds_all_that_the_package_needs():
    project = (REPO / "pyproject.toml").read_text(encoding="utf-8").partition("\ntest = [")[0]
    needed = set(re.findall(r'"([A-Za-z][\w-]*>=[\d.]+)"', project))
    lines = (REPO / "requirements.txt").read_text(encoding="utf-8").splitlines()
    assert needed == {line for line in lines if line and not line.startswith("#")}
