"""Copy each job's function from its source file into architecture.md."""

import ast
import re
from pathlib import Path

PAGE = Path(__file__).with_name("architecture.md")


def render() -> str:
    """Return the page with the listing under each `<!-- file: function -->` made afresh."""
    return re.sub(r"(<!-- (\S+): (\w+) -->\n```py\n).*?```", _listing, PAGE.read_text(), flags=re.S)


def _listing(match: re.Match[str]) -> str:
    head, file, name = match.groups()
    source = (PAGE.parents[1] / file).read_text()
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.AsyncFunctionDef))
    function = next(node for node in functions if node.name == name)
    return f"{head}{ast.get_source_segment(source, function)}\n```"


if __name__ == "__main__":
    PAGE.write_text(render())
