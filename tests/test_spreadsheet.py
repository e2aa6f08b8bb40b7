import io
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from glff_timm import GlffError
from glff_timm.cli.rows import write_rows
from glff_timm.data.spreadsheet import read_path_labels


def read(content):
    Path("list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_path_labels(Path("list.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "path,label\na/1.png,héron\nb/2.png,007\n",
        "\ufeffPath;LABEL\r\na\\1.png;héron\r\n;\r\n\r\nb\\2.png;007\r\n",
        "My birds,,\n,,\nNote,Class,File name\nx,héron,a/1.png\n,007,b/2.png",
        'path\tlabel\n"a/1.png"\t héron \nb/2.png\t007\n',
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(content):
    assert read(content) == [("a/1.png", "héron"), ("b/2.png", "007")]


@pytest.mark.parametrize("twin", ["héron\xa0gris", "héron  gris", "he\u0301ron gris"])
def test_labels_that_look_the_same_are_one_class(twin):
    rows = read(f"path,label\na,{twin}\nb,héron gris\nc,Héron gris\n")
    assert [label for _, label in rows] == ["héron gris", "héron gris", "Héron gris"]
    assert read(f"path,label\na,{twin}\n") == [("a", twin)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png,heron\n", "no header row"),
        ("path,label\n", "lists no images"),
        ("path,label\na.png,x\nb.png,\n", "line 3 .* no label"),
        ("path,label\na.png,heron, grey\n", "line 2 .* more cells"),
        ('path,label\na.png,"heron\nb.png,x\n', "quotes"),
        ("path,label\na.png,héron\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_the_cause(content, message):
    with pytest.raises(GlffError, match=message):
        read(content)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("=+-@'\",;a1é \n", min_size=1).filter(lambda text: text == text.strip()))
def test_any_text_survives_predictions_csv_and_is_never_a_formula(text):
    out = io.StringIO()
    write_rows([{"path": text, "label": text, "probability": 1.0, "top": []}], out, "csv", [], 1)
    assert read(out.getvalue()) == [(text, text)]
    assert out.getvalue().partition("\n")[2][1] not in "=+-@"
