"""List the benchmarks. Their docstrings are read as text, since importing them loads PyTorch."""

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent
GUARD = 'if __name__ == "__main__":'


def headline(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_text())) or "").partition("\n")[0]


def commands(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each module of `folder` that can be run, and what it does."""
    for path in sorted(folder.glob("*.py")):
        if GUARD in path.read_text() and path != Path(__file__):
            module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
            yield module.removesuffix(".__main__"), headline(path)


def listing() -> str:
    folders = [path.parent for path in sorted(ROOT.glob("*/__init__.py"))]
    lines = []
    for folder in [*folders, ROOT]:
        lines.append("Tools" if folder == ROOT else headline(folder / "__init__.py"))
        for module, text in commands(folder):
            lines += [f"  python -m {module}", textwrap.indent(text, " " * 6)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(listing(), end="")
