import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import picture, write_classes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

from glff_timm import Encoder, FewShotClassifier
from glff_timm.classifier.explanation import explain
from glff_timm.cli.sorting import folder_name
from glff_timm.plots.canvas import caption

FILE = "c.safetensors"


@pytest.fixture(autouse=True)
def classifier(glff, photos, tiny_name):
    write_classes(Path("new"), ["red", "green", "blue"], 2, seed=1)
    (photos / "notes.txt").write_text("x")
    return glff("fit", photos, "-o", FILE, "--model", tiny_name)


def test_fit_reports_its_estimate_and_what_it_passed_over(classifier, caplog):
    assert "Leave-one-out accuracy: 100.0% (95% interval 75.8 to 100.0" in classifier.out
    assert "Passed over 1" in caplog.get_records("setup")[-1].message


def test_predictions_come_as_table_csv_or_json(glff):
    as_json = json.loads(glff("predict", FILE, "new", "--format", "json", "--top", 2).out)
    as_csv = list(csv.DictReader(io.StringIO(glff("predict", FILE, "new", "--format", "csv").out)))
    for rows in (as_json, as_csv):
        assert [row["label"] for row in rows] == [Path(row["path"]).parent.name for row in rows]
    assert len(as_json) == 6 and len(as_json[0]["top"]) == 2
    assert glff("predict", FILE, "new/red/00.png").out.splitlines()[1].split()[0] == "red"


def test_a_corrected_csv_is_input_to_fit_and_is_not_overwritten(glff, tiny_name):
    glff("predict", FILE, "new", "-o", "out/p.csv")
    table = Path("out/p.csv")
    table.write_text(table.read_text().replace('"red"', '"=scarlet"'))
    assert "exists" in glff("predict", FILE, "new", "-o", table, status=1).err
    glff("fit", table, "-o", FILE, "--model", tiny_name)
    assert FewShotClassifier.load(FILE).classes == ["=scarlet", "blue", "green"]
    assert '"\'=scarlet"' in glff("predict", FILE, "new", "--format", "csv").out


def test_a_broken_image_stops_fit_but_not_predict(glff, tiny_name):
    Path("new/green/00.png").write_text("not an image")
    assert "green/00.png" in glff("fit", "new", "-o", "d", "--model", tiny_name, status=1).err
    output = glff("predict", FILE, "new", "--format", "json", status=1)
    assert len(json.loads(output.out)) == 5 and "green/00.png" in output.err


def test_a_stopped_run_resumes_with_no_row_lost_or_repeated(glff, monkeypatch):
    monkeypatch.setattr(Encoder, "batch_size", 2)
    glff("predict", FILE, "new", "-o", "whole.csv")
    calls, original = [], Encoder.encode_pixels

    def interrupted(encoder, pixels):
        calls.append(len(pixels))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original(encoder, pixels)

    monkeypatch.setattr(Encoder, "encode_pixels", interrupted)
    glff("predict", FILE, "new", "-o", "p.csv", status=130)
    with Path("p.csv.partial").open("a") as journal:
        journal.write('["new/red/00.png", 1')
    assert "other options" in glff("predict", FILE, "new", "-o", "p.csv", "--top", 2, status=1).err
    assert "4 of 6" in glff("predict", FILE, "new", "-o", "p.csv", "--overwrite").err
    assert Path("p.csv").read_text() == Path("whole.csv").read_text()
    assert len(calls) == 4 and not Path("p.csv.partial").exists()


def test_copies_keep_equal_names_apart_and_never_overwrite(glff):
    Path("new/more").mkdir()
    picture("red", 7).save("new/more/00.png")
    Path("new/sorted/red").mkdir(parents=True)
    Path("new/sorted/red/00.png").write_text("mine")
    for _ in range(2):
        glff("predict", FILE, "new", "--copy-to", "new/sorted")
    copies = {path.name: path.read_bytes() for path in Path("new/sorted/red").iterdir()}
    assert sorted(copies) == ["00-2.png", "00-3.png", "00.png", "01.png"]
    assert copies["00.png"] == b"mine" and len(set(copies.values())) == 4


@given(st.text("./\\%2Fa (", max_size=5), st.text("./\\%2Fa (", max_size=5))
def test_a_label_is_one_folder_of_its_own(first, second):
    name = folder_name(first)
    assert Path("out", name).resolve().parent == Path("out").resolve() and "\\" not in name
    assert (name == folder_name(second)) == (first == second)


def test_labels_and_names_stay_text_in_the_terminal_and_in_pictures(glff, photos, tiny_name):
    (photos / "red").rename(photos / "[bold]$\\x{$\x1b[2J")
    glff("fit", photos, "-o", FILE, "--model", tiny_name)
    assert "[bold]$\\x{$\\x1b[2J" in glff("predict", FILE, "new/red").out
    assert "\x1b" not in glff("score", FILE, photos).out


@pytest.mark.filterwarnings("error:Glyph")
def test_pictures_draw_no_empty_box_for_a_character_that_their_fonts_lack(glff, photos, tiny_name):
    (photos / "red").rename(photos / "白鷺 🐦")
    glff("fit", photos, "-o", FILE, "--model", tiny_name)
    glff("score", FILE, photos)
    assert caption("héron 🐦") == "héron \\U0001f426"


def test_rows_are_not_written_under_the_name_of_another_format(glff):
    assert ".csv" in glff("predict", FILE, "new", "-o", "answers.xlsx", status=1).err
    assert not Path("answers.xlsx").exists()


def test_an_image_far_from_every_class_is_unknown(glff):
    picture("white", 0).save("white.png")
    rows = json.loads(glff("predict", FILE, "white.png", "--unknown", 0.05, "--format", "json").out)
    assert rows[0]["label"] is None
    assert "between 0 and 1" in glff("predict", FILE, "new", "--unknown", 5, status=1).err


def test_score_gives_precision_and_recall_and_holds_out_its_own_examples(glff, photos):
    Path("new/red/00.png").rename("new/blue/red.png")
    lines = [line.split() for line in glff("score", FILE, "new", "-o", "c.png").out.splitlines()]
    assert ["blue", "100.0%", "66.7%", "3"] in lines and ["red", "50.0%", "100.0%", "1"] in lines
    assert Image.open("c.png").width > 300
    assert "12 are the classifier's own examples" in glff("score", FILE, photos).out


def test_explain_points_at_the_subject_and_works_without_the_examples(glff, photos):
    for colour in ("red", "green"):
        for index in range(3):
            scene = picture("white", index, (90, 90))
            scene.paste(picture(colour, index, (30, 30)), (30 * index, 30))
            Path("scenes", colour).mkdir(parents=True, exist_ok=True)
            scene.save(f"scenes/{colour}/{index}.png")
    scene = picture("white", 9, (90, 90))
    scene.paste(picture("red", 9, (30, 30)), (15, 15))
    found = explain(FewShotClassifier("glff_resnet12", view_size=16).fit("scenes"), scene)
    assert found.top[0][0] == found.nearest[0][0].label == "red"
    assert max(np.unravel_index(found.evidence.argmax(), found.evidence.shape)) < 3
    photos.rename("moved")
    assert glff("explain", FILE, "new/red/00.png", "-o", "why.png").out.startswith("red")
    assert Image.open("why.png").width > 300


def test_embed_writes_the_encoders_embeddings(glff, tiny_name):
    glff("embed", "new", "-o", "e.safetensors", "--model", tiny_name)
    expected = Encoder(tiny_name).embed(sorted(Path("new").glob("*/*")))
    torch.testing.assert_close(load_file("e.safetensors")["embeddings"], expected)


def test_an_output_never_replaces_an_input_or_a_file_of_another_kind(glff, tiny_name):
    before = Path(FILE).read_bytes(), Path("new/red/00.png").read_bytes()
    for command in (
        ("embed", "new", "--model", tiny_name, "-o"),
        ("export", tiny_name, "-o"),
        ("evaluate", "--json"),
    ):
        assert "a classifier file" in glff(*command, FILE, status=1).err
    assert "is an input" in glff("score", FILE, "new", "-o", "new/red/00.png", status=1).err
    assert (Path(FILE).read_bytes(), Path("new/red/00.png").read_bytes()) == before
