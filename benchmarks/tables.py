"""Rewrite the tables of the README and the docs from the files in results/."""

import re
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"(<!-- table: (\w+)\.(\w+)([ \w]*) -->\n).*?(<!-- end -->)", re.S)


def _fill(block: re.Match[str]) -> str:
    opening, module, function, arguments, closing = block.groups()
    try:
        text = getattr(import_module(f"report.{module}"), function)(*arguments.split())
    except FileNotFoundError:
        text = "Not run."
    return f"{opening}{text}\n{closing}"


def filled(page: str) -> str:
    return _BLOCK.sub(_fill, page)


def main() -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
