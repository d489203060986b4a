"""The rules of tracking. The defaults are those of the `default` preset."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from grae3dmot.core.boxes import MAX_COORDINATE_M
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.names import canonical_class, plain_class, plain_sensor
from grae3dmot.core.settings import Finite, Natural, Positive, Settings, Share, merge, parse

ClassName = Annotated[str, BeforeValidator(str)]  # a class may be a number


_Metres = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]


class SensorSettings(Settings):
    """What is known of one sensor. Whatever is left out is learned from its boxes."""

    # x and y of its mount in the ego's frame, or in the world's if there is no pose; z is not used
    position: Annotated[list[_Metres], Field(min_length=2, max_length=3)] | None = None
    field_of_view_deg: Annotated[float, Field(gt=0, le=360)] | None = None  # its whole width
    # of the middle of that view, anticlockwise from x
    bearing_deg: Annotated[float, Field(ge=-360, le=360)] = 0.0
    range_m: Annotated[_Metres, Field(gt=0)] | None = None  # how far it sees
    classes: list[ClassName] | None = None  # those that it detects
    starts_tracks: bool = True  # if not, it only confirms, places and continues the others' tracks


_Stated = Annotated[SensorSettings, BeforeValidator(lambda own: {} if own is None else own)]
_UNSTATED = SensorSettings.model_construct()


class TrackerSettings(Settings):
    """What a user may change with any weights."""

    min_score: Share = 0.0  # weaker detections are dropped
    nms_iou: Share = 0.3  # a box that overlaps a better one by more is dropped; 1 turns NMS off
    merge_classes: bool = True  # boxes of different classes on one object make one track
    trust_scores: bool = False  # the scores are probabilities like the training detectors'
    check_velocities: bool = True  # leave out detected velocities while they predict motion badly
    # λ, the frames that a missed track lives; 0 leaves it to `max_track_age_s`
    max_track_age: Natural = 0
    max_track_age_s: Positive = 6.0  # the seconds that a missed track lives
    end_confidence: Share = 0.02  # a missed track below this ends early
    # a track below this share of a close one's confidence is withheld; 0 outputs all
    duplicate_share: Share = 0.2
    # the detector's share in the output score; the rest is the confidence
    detector_share: Share = 0.0
    smooth_boxes: bool = True  # false outputs the detections' own boxes
    output_misses: Natural = 1000  # a missed track is output for at most this many frames
    min_missed_confidence: Share = 0.5  # a missed track needs this learned confidence to be output
    # the frames for which a missed track is output without that confidence
    grace_misses: Natural = 1
    # the least output score of a strong detection or a held track; 0 for no floor
    floor_score: Share = 0.45
    # a score is strong where this share of its boxes seems real; less outputs more of them
    strong_precision: Share = 0.5
    min_output_score: Share = 0.45  # a track that scores less is not output
    class_min_output_score: dict[ClassName, Share] = {}  # in place of `min_output_score`, by class
    sensors: dict[ClassName, _Stated] = {}  # what is known of each, by its name

    def of_sensor(self, name: object) -> SensorSettings:
        """What is stated of a sensor, whatever its letter case or a topic's leading slash."""
        stated = (
            own for key, own in self.sensors.items() if plain_sensor(key) == plain_sensor(name)
        )
        return next(stated, _UNSTATED)

    def output_threshold(self, *names: object) -> float:
        """The least score that is output of a class, by any of its names or else a synonym."""
        for spell in (plain_class, canonical_class):
            stated = {spell(name): least for name, least in self.class_min_output_score.items()}
            for name in map(spell, names):
                if name in stated:
                    return stated[name]
        return self.min_output_score


class Method(TrackerSettings):
    """All that steers the engine: the rules, and the choices that weights were trained with."""

    rank_scores: bool = True  # a score weighs by its rank among the stream's earlier ones
    faint_share: Share = 0.1  # of the stream's best score; a hopeless box below it may be dropped
    reacquire_s: Finite = 2.5  # a track that has been likely outlives `end_confidence` this long
    use_height: bool = True  # z takes part in NMS and matching, and has a velocity
    fast_births: bool = True  # a new track's gate covers the top speed of its size
    steady_heading: bool = True  # vote on the front, and set wild yaws and swapped sides right
    steady_ends: bool = True  # a jump in the detected length is not motion
    motion: Literal["kalman", "displacement"] = "kalman"  # `displacement` is the paper's rule
    distance_weight: Share = 0.0  # the share of exp(-distance) in the affinity
    high_score: Share = 0.0  # detections above it are assigned first
    high_affinity: Share = 0.1  # the least affinity of a match with such a detection
    low_affinity: Share = 0.1  # the least affinity of a match with any other
    # a track's feature moves this share of the affinity towards its detection's
    feature_rate: Share = 0.5
    birth_score: Share = 0.0  # an unmatched detection above it starts a track; 0 lets all
    # the weight in the confidence of the deep features, which overfit first
    hint_weight: Share = 0.5
    coast_when_held: bool = False  # a held track is output beyond `output_misses`, unless that is 0
    missed_score_factor: Share = 0.1  # on the detector's score of a missed track

    def with_rules(self, rules: Mapping[str, Any]) -> Self:
        """A copy with a user's changes, which may not touch what weights were trained with."""
        fixed = Method.model_fields.keys() - TrackerSettings.model_fields.keys()
        if given := sorted(fixed & rules.keys()):
            raise GraeError(
                f"tracking rules: {listing(given)} comes with the weights; set it in train.rollout"
            )
        return parse(type(self), laid_over(self.model_dump(), rules), "tracking rules")


def laid_over(rules: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `rules`. A `min_output_score` of 0 also ends the thresholds by class."""
    least = {"min_output_score": changes.get("min_output_score")}
    if TrackerSettings().changed(least, "tracking rules").min_output_score == 0:
        rules = {**rules, "class_min_output_score": {}}
    return merge(rules, changes)


# The engine with none of our additions.
PLAIN = dict.fromkeys(
    ("merge_classes", "rank_scores", "use_height", "fast_births", "steady_heading", "steady_ends"),
    False,
) | {"faint_share": 0.0, "reacquire_s": 0.0, "floor_score": 0.0}

PAPER_METHOD = {
    **PLAIN,
    "min_score": 0.1,
    "nms_iou": 0.1,
    "check_velocities": False,
    "motion": "displacement",
    "distance_weight": 0.5,
    "high_score": 0.24,
    "high_affinity": 0.1,
    "low_affinity": 0.2,
    "feature_rate": 1.0,
    "birth_score": 0.12,
    "max_track_age": 12,
    "end_confidence": 0.0,
    "duplicate_share": 0.0,
    "detector_share": 1.0,
    "smooth_boxes": False,
    "output_misses": 1,
    "min_output_score": 0.0,
}
