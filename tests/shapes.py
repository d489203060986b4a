"""Random boxes, and their outlines in shapely."""

import numpy as np
import shapely
import shapely.affinity
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def random_boxes(rng, count, spread=3.0):
    places, sizes = rng.normal(0, spread, (count, 3)), rng.uniform(0.3, 6, (count, 3))
    return np.column_stack([places, sizes, rng.uniform(-7, 7, count)])


def polygon(row):
    outline = shapely.box(-row[3] / 2, -row[4] / 2, row[3] / 2, row[4] / 2)
    return shapely.affinity.translate(
        shapely.affinity.rotate(outline, row[6], use_radians=True), *row[:2]
    )
