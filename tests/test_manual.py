"""The manual against the code. `make site` checks the links between its own pages."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from pyarrow import csv
from support import REPOSITORY

from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

DOCS = REPOSITORY / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(REPOSITORY / "scripts/manual.py"))["pages"]()


def test_the_generated_references_are_current(pages):
    for path, text in pages.items():
        assert path.read_text("utf-8") == text, f"{path.name} is behind the code; run `make docs`"


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_the_links_of_the_pages_outside_the_site_lead_somewhere(name):
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (REPOSITORY / name).read_text("utf-8"))
    assert links
    for path, anchor in links:
        titles = re.findall(r"^#+ (.*)", (REPOSITORY / path).read_text("utf-8"), re.M)
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert anchor in ("", *anchors), path


def test_the_tutorial_runs_and_later_frames_raise_its_hota(tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    printed = ""
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        command = [sys.executable, "-m", "grae3dmot", *shlex.split(line)[1:]]
        printed += subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    online, offline = re.findall(r"^class +hota.*?^overall +([\d.]+)", printed, re.M | re.S)
    assert float(offline) > float(online)
    assert (tmp_path / "tracks.gif").exists() and (tmp_path / "report.html").exists()


def test_the_labelling_guide_runs_and_a_deletion_reaches_the_export(grae, tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("guides/labelling.md", "sh")).splitlines():
        if "--corrections" in line:  # the player's tests hold it to this format
            source = Source(detections=tmp_path / "tracks.csv", may_be_tracks=True)
            (scene,) = load_format("table").read_scenes(source, False)
            own = scene.detections[scene.detections.ids == 0]
            rows = zip(scene.timestamps_us[own.frames].tolist(), own.geometry.tolist(), strict=True)
            track = {"id": 0, "class": "car", "deleted": True, "rows": [[t, *b] for t, b in rows]}
            download = {"kind": "grae corrections", "format_version": 1}
            download["sequences"] = {scene.name: [track]}
            (tmp_path / "corrections.json").write_text(json.dumps(download))
        grae(*shlex.split(line, comments=True)[1:])
    objects = json.loads((tmp_path / "openlabel.json").read_text())["openlabel"]["objects"]
    ids = set(csv.read_csv(tmp_path / "tracks.csv")["track_id"].to_pylist())
    assert {int(one["name"]) for one in objects.values()} == ids - {0}


def test_the_offline_example_gives_one_track_at_the_cars_speed():
    exec(blocks("guides/offline.md", "python")[0], names := {})
    assert names["tracks"].ids.tolist() == [0]
    assert names["tracks"].velocities[0] == pytest.approx([10, 0], abs=1)


def test_the_example_with_two_sensors_prints_what_the_guide_says(capsys, tmp_path):
    exec(blocks("guides/sensors.md", "python")[0], names := {})
    assert capsys.readouterr().out == blocks("guides/sensors.md", "text")[0]
    (tmp_path / "rig.yaml").write_text(blocks("guides/sensors.md", "yaml")[0])
    assert names["Tracker"](settings=tmp_path / "rig.yaml").settings.sensors["camera"].range_m == 60


def test_the_delay_example_gives_every_frame_with_the_cars_speed_from_the_first():
    exec(blocks("guides/delay.md", "python")[0], names := {})
    assert [tracks.timestamp for tracks in names["frames"]] == [k / 10 for k in range(30)]
    assert names["frames"][0].velocities[0] == pytest.approx([10, 0], abs=1)


def test_every_setting_has_a_meaning(pages):
    rows = pages[DOCS / "reference/settings.md"].splitlines()
    assert [row for row in rows if re.search(r"\| +(\([^|]*\) )?\|$", row)] == []
