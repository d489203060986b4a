import csv
import json
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import REPOSITORY, CommandFailed

from grae3dmot import GraeError
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.storage.weights import Weights

table = load_format("table")
HEADER = "timestamp,class,score,x,y,z,length,width,height,yaw,note"
ROWS = [
    f"{time},{name},0.9,{x + time * speed},2.5,0.8,{size},0.0,{name} at {int(time * 10)}"
    for time in (0.0, 0.5, 1.0, 2.0)
    for name, x, speed, size in (
        ("Car", 0, 4, "4.5,1.9,1.6"),
        ("Gabelstapler", 30, 1, "2.5,1.2,2.1"),
    )
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def track(grae, tmp_path):
    def run(text, *options, model="kalman"):
        (tmp_path / "in.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        grae("track", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--model", model, *options)
        with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return run


def test_the_output_adds_ids_and_keeps_other_columns_and_unknown_classes(track):
    rows = track(CLEAN, model="default")
    rows.sort(key=lambda row: (row["timestamp"], row["class"]))
    assert [row["class"] for row in rows] == ["Car", "Gabelstapler"] * 4
    assert [row["track_id"] for row in rows] in (["0", "1"] * 4, ["1", "0"] * 4)
    assert [row["note"] for row in rows] == [line.rpartition(",")[2] for line in ROWS]
    assert float(rows[-2]["vx"]) == pytest.approx(4, abs=0.5)


def test_a_predicted_row_has_its_class_and_no_other_cell(track):
    rows = track(CLEAN.replace(ROWS[6] + "\n", ""), "--all-tracks")
    (row,) = (row for row in rows if row["predicted"] == "1")
    assert (row["timestamp"], row["class"], row["note"]) == ("2.0", "Car", "")


VARIANTS = {
    "letter case": lambda text: text.replace(HEADER, HEADER.upper().replace("NOTE", "note")),
    "column order": lambda text: re.sub(r"(?m)^([^,]+),([^,]+),(.+)$", r"\3,\2,\1", text),
    "spaces": lambda text: re.sub(r",(?!note|\w+ at)", " , ", text),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,,,,,\n"),
    "a title": lambda text: "Run 7: boxes, x and y in metres\n" + text,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "unsorted rows": lambda text: "\n".join([HEADER, *random.Random(0).sample(ROWS, len(ROWS))]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them_give_the_clean_result(track, variant):
    assert track(VARIANTS[variant](CLEAN)) == track(CLEAN)


def test_time_units_logits_and_class_names_can_be_mapped(track):
    text = re.sub(
        r"(?m)^[\d.]+", lambda time: str(int(1.7e18) + int(float(time[0]) * 1e9) + 1), CLEAN
    )
    text = text.replace(",0.9,", f",{np.log(9)},").replace(",Car,", ",PKW,")
    with pytest.raises(CommandFailed, match="--time-unit"):
        track(text, "--score-scale", "logit")
    mapped = track(
        text,
        "--time-unit",
        "ns",
        "--score-scale",
        "logit",
        "--class-map",
        "pkw=car",
        model="default",
    )
    assert ("1700000000000000001", "PKW") in [(row["timestamp"], row["class"]) for row in mapped]
    assert [row["score"] for row in mapped] == [
        row["score"] for row in track(CLEAN, model="default")
    ]


@pytest.mark.parametrize(
    "turn", ["ego_yaw\n1.5707963268", "ego_qw,ego_qx,ego_qy,ego_qz\n-3,0,0,-3"]
)
def test_with_an_ego_pose_boxes_are_in_its_frame_in_and_out(track, turn):
    names, values = turn.split("\n")
    rows = [f"{t},car,0.9,{30 - 10 * t},2,1,4,2,1.5,0,,100,{10 * t},0,{values}" for t in (0, 1, 2)]
    found = track("\n".join([f"{HEADER},ego_x,ego_y,ego_z,{names}", *rows]))
    assert [(row["track_id"], row["x"], row["vx"], row["ego_y"]) for row in found] == [
        ("0", f"{30.0 - y}", "0.0", str(y)) for y in (0, 10, 20)
    ]


def test_sequences_are_tracked_apart_and_an_empty_table_is_ordinary(track):
    both = track(
        "\n".join([f"sequence,{HEADER}", *(f"{name},{row}" for row in ROWS for name in "ba")])
    )
    assert [row.pop("sequence") for row in both] == ["a"] * 8 + ["b"] * 8
    assert both == track(CLEAN) * 2
    assert track(HEADER) == []


def test_text_stays_text_in_a_spreadsheet(track):
    text = (
        CLEAN.replace("note", "@note")
        .replace("Gabelstapler,", "=1+1,")
        .replace("Car at 0", "-1.5")
        .replace("Car at 5", "-x")
    )
    rows = track(text)
    assert {row["class"] for row in rows} == {"'=1+1", "Car"}
    assert {"-1.5", "'-x"} < {row["'@note"] for row in rows}


def test_parquet_keeps_column_types_and_gives_the_same_tracks(grae, track, tmp_path):
    wanted = track(CLEAN)
    given = pyarrow.csv.read_csv(tmp_path / "in.csv").append_column(
        "points", pa.array(range(8), pa.int16())
    )
    pq.write_table(given, tmp_path / "in.parquet")
    for source in ("in.csv", "in.parquet"):
        grae("track", tmp_path / source, "-o", tmp_path / "out.parquet", "--model", "kalman")
        found = pq.read_table(tmp_path / "out.parquet")
        for name in ("timestamp", "track_id", "x"):
            assert found[name].to_pylist() == [float(row[name]) for row in wanted]
    assert found["points"].type == pa.int16()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("yaw", "angle"), "no column yaw.*--column THEIRS=yaw"),
        (CLEAN.replace("note", "X"), "more than one column named 'x'"),
        (CLEAN.replace("note", "track_id"), "not detections"),
        (CLEAN.replace("note", "ego_x"), "no column ego_y, ego_z, ego_yaw"),
        (CLEAN.replace("0.5,Car,0.9,2.0", "0.5,Car,0.9,nan"), "line 4: .*NaN"),
        (CLEAN.replace("0.5,Car,0.9,2.0", "0.5,Car,0.9,2 m"), "line 4: x is '2 m'"),
        (CLEAN.replace("0.5,Car,0.9,2.0", '0.5,Car,0.9,"2,000"'), "line 4: .*thousands"),
        (
            CLEAN.replace(",", ";").replace(".", ",").replace(";30,5;", ";1.030,5;"),
            "timestamp is '0,0', but x is '1.030,5' at line 5",
        ),
        (CLEAN.replace("0.5,Car,0.9,2.0", "0.5,Car,0.9,2,0"), "line 4: has 12 cells"),
        (CLEAN.replace("0.5,Car", "0.5,"), "line 4: the class is blank"),
        (CLEAN.replace("0.5,Car", ",Car"), "line 4: the timestamp is blank"),
        (CLEAN.replace("4.5", "0"), "line 2: .*above zero"),
        (CLEAN.replace(",0.9,", ",90,"), "line 2: .*score scale"),
        (CLEAN[:-50], "line 9: has"),
        (re.sub(r"(?m)^(\d)\.(\d)", r"\1\g<2>00", CLEAN), "--time-unit"),
        (CLEAN + (ROWS[0] + "\n") * 10_000, "limit is 10000"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("", "no header"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_bad_tables_are_named_and_the_old_output_stays(track, tmp_path, text, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(CommandFailed, match=f"in.csv: .*{message}"):
        track(text, "--force")
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_the_input_is_never_overwritten(grae, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    with pytest.raises(CommandFailed, match="is also an input"):
        grae("track", tmp_path / "in.csv", "-o", tmp_path / "in.csv")


@fuzz
@given(
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5),
    st.sampled_from([",.", ";,", "\t,", "|."]),
    st.text(max_size=9),
)
def test_numbers_and_notes_survive_any_dialect(tmp_path, places, marks, note):
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [
            [0, "car", 1, repr(x).replace(".", marks[1]), 0, 0, 4, 2, 1, 0, note] for x in places
        ]
        csv.writer(file, delimiter=marks[0]).writerows([HEADER.split(","), *rows])
    (scene,) = table.read_scenes(Source(detections=tmp_path / "in.csv"), False)
    assert scene.detections.geometry[:, 0].tolist() == places


@settings(fuzz, max_examples=150)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\0 .-e9#x', max_size=4))
def test_damage_anywhere_gives_boxes_or_our_error(tmp_path, place, cut, junk):
    (tmp_path / "in.csv").write_text(CLEAN[:place] + junk + CLEAN[place + cut :])
    try:
        (scene,) = table.read_scenes(Source(detections=tmp_path / "in.csv"), False)
    except GraeError as error:
        assert "in.csv" in str(error)
    else:
        assert np.isfinite(scene.detections.geometry).all()


def test_the_example_is_tracked_and_scored(grae, tmp_path):
    labels, scores = REPOSITORY / "examples/labels.csv", {}
    for model in ("default", "greedy"):
        options = "--model", model, "--all-tracks"  # AMOTA sweeps the threshold itself
        grae("track", REPOSITORY / "examples/boxes.csv", "-o", tmp_path / "t.csv", *options)
        scores[model] = json.loads(
            grae("evaluate", tmp_path / "t.csv", "--labels", labels, "--json")
        )["amota"]
    assert scores["default"] > max(scores["greedy"], 0.9)
    with pytest.raises(CommandFailed, match="no column track_id"):
        grae("evaluate", REPOSITORY / "examples/boxes.csv", "--labels", labels)


def test_training_scenes_are_known_by_their_boxes_and_not_by_their_names(grae, tmp_path):
    boxes, labels = REPOSITORY / "examples/boxes.csv", REPOSITORY / "examples/labels.csv"
    trained = table.read_scenes(Source(detections=boxes, labels=labels), True)
    weights = Weights.load(SHIPPED["default"])
    weights.card = weights.card.changed({"trained_on": [scene.key for scene in trained]})
    weights.save(model := tmp_path / "own.safetensors")
    lines = boxes.read_text().splitlines()
    for rows, seen in ((lines[:0:-1], True), (lines[1:-5], False)):
        (tmp_path / "in.csv").write_text("\n".join([lines[0], *rows]))
        grae("track", tmp_path / "in.csv", "-o", tmp_path / "t.csv", "--model", model)
        scores = json.loads(grae("evaluate", tmp_path / "t.csv", "--labels", labels, "--json"))
        assert ("trained_on" in scores) == seen


@pytest.mark.parametrize("slip", ["Drive", "drive."])
def test_sequence_names_that_differ_only_by_a_slip_are_ambiguous(track, slip):
    rows = [f"{slip if index == 3 else 'drive'},{row}" for index, row in enumerate(ROWS)]
    with pytest.raises(CommandFailed, match=f"line 5: sequence '{slip}' is almost 'drive'"):
        track("\n".join([f"sequence,{HEADER}", *rows]))
