from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, CommandFailed, car, scene_of

from grae3dmot.core.boxes import Boxes
from grae3dmot.viewer.clips import render
from grae3dmot.viewer.moments import moments
from grae3dmot.viewer.pictures import draw


def test_errors_are_found_and_drawn_where_they_are():
    labels = Boxes.of([car(0), car(0), car(0, 25)], ids=[0, 0, 1], frames=[0, 1, 1])
    tracks = Boxes.of([car(0), car(0), car(25)], ids=[5, 6, 7], frames=[0, 1, 1])
    scene = replace(scene_of(frames=2), labels=labels, poses=None)
    moment = list(moments(scene, tracks))[1]
    places = {name: boxes.xy.tolist() for name, boxes in moment.errors.items()}
    assert places == {"miss": [[0, 25]], "false track": [[25, 0]], "identity switch": [[0, 0]]}
    pixels = np.array(draw(moment, 0j, 50, ""))[:580]
    for colour, place in (((255, 72, 72), (160, 320)), ((255, 176, 32), (320, 480))):
        assert np.argwhere((pixels == colour).all(2)).mean(0) == pytest.approx(place, abs=4)


def test_a_scene_whose_times_were_cut_short_is_drawn_that_far(tmp_path):
    scene = scene_of(frames=4)
    render(tmp_path / "t.gif", replace(scene, timestamps_us=scene.timestamps_us[:2]), scene.labels)
    with Image.open(tmp_path / "t.gif") as image:
        assert image.n_frames == 2


@pytest.fixture
def tracks(grae, tmp_path):
    lines = (REPOSITORY / "examples/boxes.csv").read_text().splitlines()
    (tmp_path / "b.csv").write_text(
        "\n".join(line for line in lines if line.split(",")[1] in ("timestamp", "0.0"))
        + "\n"
        + lines[-1]
    )
    grae("track", tmp_path / "b.csv", "-o", tmp_path / "t.csv", "--model", "kalman")
    return tmp_path / "t.csv"


def test_a_gif_has_a_picture_a_frame(grae, tracks):
    grae("view", tracks, "-o", tracks.with_suffix(".gif"))
    with Image.open(tracks.with_suffix(".gif")) as image:
        assert image.n_frames == 2
    with pytest.raises(CommandFailed, match="no scene 'other'; it has simulated"):
        grae("view", tracks, "-o", tracks.with_suffix(".gif"), "--scene", "other")


def test_an_mp4_has_a_picture_a_frame(grae, tracks):
    ffmpeg = pytest.importorskip("imageio_ffmpeg", reason="needs the video extra")
    grae("view", tracks, "-o", tracks.with_suffix(".mp4"))
    assert ffmpeg.count_frames_and_secs(str(tracks.with_suffix(".mp4")))[0] == 2


@pytest.mark.parametrize("suffix", [".gif", ".mp4", ".rrd"])
def test_only_our_own_clip_is_replaced_without_asking(grae, tracks, suffix):
    module = {".gif": "PIL", ".mp4": "imageio_ffmpeg", ".rrd": "rerun"}[suffix]
    pytest.importorskip(module, reason="needs the viewer extra")
    clip = tracks.with_suffix(suffix)
    grae("view", tracks, "-o", clip)
    grae("view", tracks, "-o", clip)
    clip.write_bytes(theirs := clip.read_bytes().replace(b"grae3dmot", b"some else"))
    with pytest.raises(CommandFailed, match="is not a clip that grae wrote"):
        grae("view", tracks, "-o", clip)
    assert clip.read_bytes() == theirs
    grae("view", tracks, "-o", clip, "--force")
    assert clip.read_bytes() != theirs


def test_a_rerun_recording_holds_tracks_and_errors(grae, tracks):
    pytest.importorskip("rerun", reason="needs the viewer extra")
    grae(
        "view",
        tracks,
        "-o",
        tracks.with_suffix(".rrd"),
        "--labels",
        REPOSITORY / "examples/labels.csv",
    )
    data = tracks.with_suffix(".rrd").read_bytes()
    assert data.startswith(b"RRF") and b"/tracks" in data and b"errors/miss" in data


@pytest.fixture
def sensed(tmp_path):
    """Two sensors with a car each, and one track that both have seen."""
    header, box = "timestamp,class,score,x,y,z,length,width,height,yaw", "0.8,4.5,1.9,1.6,0"
    rows = [f"0,car,0.9,{x},0,{box},{name}" for x, name in ((-10, "lidar"), (10, "front cam/0"))]
    weak = f"0,car,0.1,0,10,{box},lidar"
    (tmp_path / "b.csv").write_text("\n".join([f"{header},sensor", *rows, weak]))
    (tmp_path / "t.csv").write_text(
        f"{header},track_id,sensors\n0,car,0.9,0,0,{box},1,front cam/0+lidar"
    )
    return tmp_path / "t.csv", "--detections", tmp_path / "b.csv"


def test_each_sensor_has_its_colour_on_its_boxes_its_tracks_and_the_legend(grae, sensed, tmp_path):
    grae("view", *sensed, "-o", tmp_path / "t.gif")
    with Image.open(tmp_path / "t.gif") as image:
        pixels = np.array(image.convert("RGB"), float)
    background = pixels[315, 5]
    for row, (x, dot) in enumerate(((480, 360), (160, 366))):
        colour = pixels[17 + 18 * row, 624]
        assert pixels[325, x] == pytest.approx((colour + background) / 2, abs=20)
        assert pixels[312, dot] == pytest.approx(colour, abs=12)
    assert abs(pixels[17, 624] - pixels[35, 624]).max() > 100
    assert pixels[165, 325] == pytest.approx(background)  # the weak box


def test_a_rerun_recording_has_an_entity_for_each_sensor(grae, sensed, tmp_path):
    pytest.importorskip("rerun", reason="needs the viewer extra")
    grae("view", *sensed, "-o", tmp_path / "t.rrd")
    data = (tmp_path / "t.rrd").read_bytes()
    assert b"detections/lidar" in data and rb"detections/front\ cam\/0" in data
