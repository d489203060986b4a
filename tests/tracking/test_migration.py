"""Weights of formats 1 and 2 give the tracks that their releases gave."""

import json
import sys
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CommandFailed, released_weights

from grae3dmot import GraeError, Tracker

pytestmark = pytest.mark.parametrize("version", [1, 2])


def frames_of(version):
    return json.loads(released_weights(version).with_name("tracks.json").read_text())


def assert_gives_the_released_tracks(path, version):
    tracker = Tracker(path)
    for frame in frames_of(version):
        found = tracker.update(
            frame["boxes"], frame["scores"], frame["classes"], frame["timestamp"]
        )
        assert found.ids.tolist() == frame["ids"]
        np.testing.assert_allclose(found.scores, frame["confidence"], atol=1e-4)
        if version > 1:
            np.testing.assert_allclose(found.boxes, frame["tracks"], atol=1e-4)


def by_track(rows):
    """Without the ids: a table may number births of equal score in another order."""
    tracks = defaultdict(list)
    for number, *row in rows:
        tracks[number].append(row)
    return sorted(tracks.values())


def test_through_the_tracker(version):
    assert_gives_the_released_tracks(released_weights(version), version)


def test_through_the_command(grae, tmp_path, version):
    frames, names = frames_of(version), ("x", "y", "z", "length", "width", "height", "yaw")
    rows = [
        {"timestamp": frame["timestamp"], "class": name, "score": score}
        | dict(zip(names, box, strict=True))
        for frame in frames
        for box, score, name in zip(frame["boxes"], frame["scores"], frame["classes"], strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), boxes := tmp_path / "boxes.parquet")
    grae("track", boxes, "-o", tmp_path / "tracks.parquet", "--model", released_weights(version))
    tracks = pq.read_table(tmp_path / "tracks.parquet").to_pydict()
    found = by_track(zip(tracks["track_id"], tracks["timestamp"], tracks["score"], strict=True))
    wanted = by_track(
        (number, frame["timestamp"], score)
        for frame in frames
        for number, score in zip(frame["ids"], frame["confidence"], strict=True)
    )
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_without_torch_they_name_the_extra_and_the_command_that_converts_them(
    grae, tmp_path, monkeypatch, version
):
    old, new = released_weights(version), tmp_path / "new.safetensors"
    grae("convert", old, "-o", new)
    monkeypatch.setitem(sys.modules, "torch", None)
    advice = rf'pip install "\.\[train\]".*grae convert \S+format_{version}.weights\.safetensors -o'
    with pytest.raises(GraeError, match=advice):
        Tracker(old)
    with pytest.raises(CommandFailed, match=advice):
        grae("convert", old, "-o", tmp_path / "other.safetensors")
    assert_gives_the_released_tracks(new, version)
