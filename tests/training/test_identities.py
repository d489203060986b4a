from support import car

from grae3dmot.core.boxes import Boxes
from grae3dmot.training.data import identities


def test_identities_use_length_along_the_heading_and_respect_class():
    labels = Boxes.of([car(0), car(0, 10), car(30)], classes=[0, 0, 1])
    detections = Boxes.of([car(3.5), car(0, 12.5), car(30), car(0.2)], scores=[0.9, 0.9, 0.9, 0.5])
    assert identities.by_overlap(detections[:3], labels).tolist() == [0, -1, -1]
    assert identities.by_overlap(detections, labels).tolist() == [-1, -1, -1, 0]
    assert identities.by_object(detections, labels).tolist() == [-1, -1, 2, 0]
