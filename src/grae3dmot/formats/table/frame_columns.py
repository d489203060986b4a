"""The user's columns that describe a frame and not a box, such as its point cloud's name."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from grae3dmot.core.scene import Scene
from grae3dmot.formats.table.cells import Cells, is_text
from grae3dmot.formats.table.columns import key

_FRAME_NAME = re.compile(
    r"sample_token|(point_?cloud|cloud|pcd|lidar|velodyne|scan|sweep)(_?(file_?)?name|_file|_path)?"
    r"|(frame_)?file(_?name|_?path)?|frame(_id)?"
)
_CLOUD_FILE = re.compile(r".+\.(pcd|bin|ply|npy|npz|las|laz)", re.IGNORECASE)
_OF_A_BOX = ("sensor", "sensor_name", "sensor_id", "predicted")


def frame_columns(cells: Cells, first_rows: np.ndarray) -> list[str]:
    """List the columns that are constant within each frame. `first_rows` is as in `Table`.

    With one row in every frame each column would be, so then only the frames' name counts.
    """
    is_telling = (first_rows != np.arange(len(first_rows))).any()
    names = cells.others if is_telling else filter(None, [cells.frame_name])
    return [
        name
        for name in names
        if key(name) not in _OF_A_BOX and cells.table[name].take(first_rows) == cells.table[name]
    ]


def name_frames(cells: Cells, scenes: Iterable[Scene]) -> None:
    """Give the scenes their `frame_names`, from the first column that has one for each frame.

    Unless it is stated, it is known by its title or by the ending of a point cloud's file.
    """
    scenes, stated, cells.frame_name = list(scenes), cells.frame_name, None
    texts = [name for name in cells.others if len(cells) and is_text(cells.table[name])]
    likely = [name for name in texts if _CLOUD_FILE.fullmatch(cells.table[name][0].as_py() or "")]
    likely += [name for name in texts if _FRAME_NAME.fullmatch(key(name))]
    for title in [stated] if stated else likely:
        column = cells.table[title].cast(pa.string()).fill_null("")
        names = [column.take(scene.extras["first_rows"]).to_pylist() for scene in scenes]
        if all(all(own) and len(set(own)) == len(own) for own in names):
            cells.frame_name = title
            for scene, own in zip(scenes, names, strict=True):
                scene.frame_names = own
            return
