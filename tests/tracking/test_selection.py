import numpy as np
import pytest
from hypothesis import given
from shapes import polygon, random_boxes, seeds

from grae3dmot.core.boxes import Boxes
from grae3dmot.tracking.engine.detections import selected_rows
from grae3dmot.tracking.settings import PAPER_METHOD, Method


@pytest.mark.parametrize("long_boxes", [0, 8])
@given(seeds)
def test_nms_equals_the_textbook_loop(long_boxes, seed):
    rng = np.random.default_rng(seed)
    boxes = Boxes.of(random_boxes(rng, 25), rng.integers(2, size=25), rng.random(25))
    boxes.geometry[:long_boxes, 3] *= 15  # these are searched apart from the others
    boxes.geometry[:long_boxes, 0] *= 5
    boxes.geometry[:long_boxes, 6] /= 50
    kept = []
    for row in np.argsort(-boxes.scores):
        own = polygon(boxes.geometry[row])
        rivals = [
            polygon(boxes.geometry[k]) for k in kept if boxes.classes[k] == boxes.classes[row]
        ]
        if boxes.scores[row] >= 0.1 and all((own & r).area / (own | r).area <= 0.1 for r in rivals):
            kept.append(row)
    assert selected_rows(boxes, Method(**PAPER_METHOD)).tolist() == kept
