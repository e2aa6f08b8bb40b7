import re
from pathlib import Path

import tables
from conftest import picture

ROOT = Path(__file__).parents[1]


def test_the_readmes_examples_run(photos, capsys):
    picture("red", 99).save("photo.jpg")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S):
        exec(example, names)
    assert capsys.readouterr().out.startswith("['red']")
    assert names["result"].accuracy > 50 and names["embeddings"].shape == (2, 1280)


def test_the_docs_tables_are_those_of_the_results_files():
    for page in tables.PAGES:
        text = page.read_text(encoding="utf-8")
        assert tables.filled(text) == text
