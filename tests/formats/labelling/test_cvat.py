import json
import shutil
import zipfile

import numpy as np
import pytest
from labelled import (
    BOX,
    assert_same,
    by_reader,
    detections_of,
    drive,
    loaded,
    locked_rows,
    saved,
)
from support import CommandFailed

import grae3dmot
from grae3dmot.formats.cvat import archive

# Datumaro reads and writes for CVAT. In between, CVAT keeps only the attributes that the labels
# declare, numbers the tracks anew, and forgets the items' attributes.
THROUGH_CVAT = """
import json, sys
import datumaro as dm
from datumaro.components.media import PointCloud
folder = sys.argv[1]
labels = json.load(open(f"{folder}/ours/labels.json"))
declared = {one["name"]: one["default_value"] for one in labels[0]["attributes"]}
names = [label["name"] for label in labels] + ["truck"]
given = dm.Dataset.import_from(f"{folder}/ours", "sly_pointcloud")
items = sorted(given, key=lambda item: item.attributes["frame"])
label_of = lambda box: given.categories()[dm.AnnotationType.label][box.label].name

def export(name, edit=lambda box, frame: None, attributes=declared, cloud=None):
    categories = dm.LabelCategories.from_iterable((n, "", set(attributes)) for n in names)
    exported = []
    for frame, item in enumerate(items):
        boxes = []
        for old in item.annotations:
            assert old.attributes["keyframe"] is True
            box = dict(position=old.position, rotation=old.rotation, scale=old.scale, keyframe=True,
                       label=label_of(old), track_id=10 - old.attributes["track_id"])
            edit(box, frame)
            own = {key: old.attributes.get(key, usual) for key, usual in attributes.items()}
            own |= {"occluded": False, "track_id": box["track_id"], "keyframe": box["keyframe"]}
            boxes.append(dm.Cuboid3d(box["position"], box["rotation"], box["scale"], attributes=own,
                                     id=box["track_id"], label=names.index(box["label"])))
        if name == "edited" and frame in (1, 2):  # a shape that is in no track
            boxes.append(dm.Cuboid3d([30, 5 * frame, 0], [0, 0, 1], [4, 2, 1.5], id=3, label=1,
                                     attributes={"occluded": False}))
        exported.append(dm.DatasetItem(cloud % frame if cloud else item.id, annotations=boxes,
                                       attributes={"frame": frame}))
    dm.Dataset.from_iterable(
        exported, categories={dm.AnnotationType.label: categories}, media_type=PointCloud
    ).export(f"{folder}/{name}", "sly_pointcloud", allow_undeclared_attrs=True)

def move(box, frame):
    if box["label"] == "bus" and frame in (4, 5):  # the second is interpolated
        box.update(position=[box["position"][0] + 0.3, *box["position"][1:]], keyframe=frame == 4)

def regroup(box, frame):
    if box["label"] == "bus":
        box["label"] = "truck"
    if box["label"] == "car" and frame >= 6:
        box["track_id"] = 31

export("untouched"), export("edited", move), export("regrouped", regroup)
export("bare", attributes={}), export("renamed", cloud="%06d")
print(json.dumps([[item.id, label_of(box), box.attributes["track_id"], *box.position, *box.scale,
                   *box.rotation] for item in items for box in item.annotations]))
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """A folder with our tracks and CVAT's exports of them, and the rows that Datumaro has read."""
    folder = tmp_path_factory.mktemp("cvat")
    saved(detections_of(drive()), folder / "boxes.csv")
    grae3dmot.convert(saved(drive(), folder / "tracks.csv"), folder / "ours.zip")
    shutil.unpack_archive(folder / "ours.zip", folder / "ours")
    return folder, by_reader(THROUGH_CVAT, folder)


@pytest.fixture
def back(grae, task, tmp_path):
    def run(name, *options):
        path = shutil.make_archive(tmp_path / name, "zip", task[0] / name)
        options = options or ("--poses", task[0] / "boxes.csv")
        grae("convert", path, "-o", tmp_path / "back.csv", *options)
        return loaded(tmp_path / "back.csv")

    return run


@pytest.mark.parametrize("name", ["tracks.zip", "unpacked"])
def test_a_round_trip_needs_no_other_file(grae, tmp_path, name):
    table = drive(("first", "second"))
    table["frame_name"] = table.frame_name.str[-7:]  # both sequences have the same ones
    for _ in range(2):  # the second run replaces the first one's output
        grae("convert", saved(table, tmp_path / "in.csv"), "-o", tmp_path / name, "--to", "cvat")
    grae("convert", tmp_path / name, "-o", tmp_path / "back.csv")
    found = loaded(tmp_path / "back.csv")
    names = "sequence", "frame_name", "track_id", "class", "score", "vx", "vy", "predicted"
    assert_same(found, table, *names)
    assert not locked_rows(found)


def test_datumaro_reads_tracks_over_each_point_cloud(task):
    rows, table = task[1], drive()
    assert [row[0] for row in rows] == [name[6:-4] for name in table.frame_name]
    assert [row[1] for row in rows] == list(table["class"])
    assert len({(row[1], row[2]) for row in rows}) == len({row[2] for row in rows}) == 3
    wanted = np.insert(table[BOX].to_numpy(), [6, 6], 0, axis=1)
    np.testing.assert_allclose([row[3:] for row in rows], wanted, atol=0.00501)


@pytest.mark.parametrize("name", ["untouched", "renamed"])
def test_untouched_tracks_come_back_exactly_and_as_nobodys(back, name):
    found = back(name)
    assert_same(found, drive(), "sequence", "track_id", "class", "score", "vx", "predicted")
    assert not locked_rows(found)


def test_moved_keyframes_and_drawn_shapes_are_locked(back):
    assert locked_rows(back("edited")) == {("bus <2>", 4), ("shape 1.3", 1), ("shape 2.3", 2)}


def test_split_and_relabelled_tracks_are_locked_whole(back):
    found = back("regrouped")
    names = {(name, frame) for name in ("bus <2>", "7") for frame in range(8)}
    assert locked_rows(found) == names - {("7", 6), ("7", 7)} | {("32", 6), ("32", 7)}
    assert set(found.query("track_id == 'bus <2>'")["class"]) == {"truck"}
    assert set(found.query("track_id == '31'")["class"]) == {"pedestrian"}


def test_without_our_attributes_every_keyframe_is_a_persons_and_that_is_said(back, said):
    assert len(locked_rows(back("bare"))) == 24
    assert any("lacked the attributes in labels.json" in line for line in said)


def test_times_and_poses_are_asked_for(grae, back, task, tmp_path, said):
    with pytest.raises(CommandFailed, match=r"no times; give --poses .* or --frame-rate"):
        back("untouched", "--force")
    assert back("untouched", "--frame-rate", 5).timestamp.max() == 1.4
    assert any("has no poses" in line for line in said)
    with pytest.raises(CommandFailed, match=r"has 8 frames, and the file .* has 7"):
        back("renamed", "--poses", saved(drive(frames=7), tmp_path / "short.csv"))
    with pytest.raises(CommandFailed, match="frame first_007 has boxes"):
        back("untouched", "--poses", tmp_path / "short.csv")


def test_keyframes_correct_the_offline_tracks(grae, task, tmp_path):
    boxes, output = task[0] / "boxes.csv", tmp_path / "again.csv"
    grae("track", boxes, "--offline", "--corrections", task[0] / "edited", "-o", output)
    found = loaded(output).query("track_id == 'bus <2>'")
    wanted = drive().query("track_id == 'bus <2>'")[4:5].round(dict.fromkeys(BOX, 2))
    assert len(found) == 8
    assert_same(found[found.locked == 1], wanted.assign(x=wanted.x + 0.3))


def test_it_is_scored_as_tracks_and_as_labels(grae, task):
    export, table = task[0] / "untouched", task[0] / "tracks.csv"
    as_tracks = grae3dmot.evaluate(export, labels=table)
    as_labels = grae3dmot.evaluate(table, labels=export, poses=table)
    assert [one.as_json()["hota"] for one in (as_tracks, as_labels)] == pytest.approx([100, 100])


def test_another_zip_among_drives_is_left_out(grae, tmp_path):
    (folder := tmp_path / "drives").mkdir()
    saved(detections_of(drive()), folder / "a.csv")
    shutil.make_archive(tmp_path / "old", "zip", folder)
    (tmp_path / "old.zip").rename(folder / "old.zip")
    grae("track", folder, "-o", tmp_path / "tracks")
    assert [path.name for path in (tmp_path / "tracks").glob("[!.]*")] == ["a.csv"]


def test_names_stay_inside_the_output(grae, tmp_path):
    table = drive(("../..", "/tmp"), frames=2)
    table["frame_name"] = "../../" + table.frame_name.str[-7:]
    grae("convert", saved(table, tmp_path / "in.csv"), "-o", tmp_path / "out.zip")
    names = zipfile.ZipFile(tmp_path / "out.zip").namelist()
    assert sum(name.count("/") == 3 for name in names) == 4
    assert not any(".." in name.split("/") or name.startswith("/") for name in names)


def test_other_and_damaged_files_are_refused(grae, tmp_path, monkeypatch):
    def refused(message):
        with pytest.raises(CommandFailed, match=rf"in\.zip: .*{message}"):
            grae("convert", path, "-o", tmp_path / "out.csv")

    def pack(**files):
        with zipfile.ZipFile(path, "w") as zipped:
            for name, content in files.items():
                zipped.writestr(name, json.dumps(content))

    (path := tmp_path / "in.zip").write_text("no zip")
    refused("not a readable zip")
    pack(**{"tracklet_labels.xml": ""})
    refused("export one task or job as Sly Point Cloud Format")
    pack(**{"key_id_map.json": {}, "ds0/ann/a.pcd.json": {"key": "k"}})
    refused(r"a\.pcd\.json: the key 'k' is missing")
    monkeypatch.setattr(archive, "MAX_FRAME_BYTES", 4)
    refused("unpack to over")
