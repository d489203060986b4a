"""The causes of errors, as users read of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """The words for one cause in tables, in the report and in a case."""

    title: str
    short: str  # heads a column
    meaning: str
    case: str  # one case in words, with blanks for its figures and names


# A row with several faults is counted under the first.
CAUSES = {
    "never_detected": Cause(
        "never detected",
        "undetected",
        "A label has no row, and the detector gave no box for it in that frame.",
        "{object} has no detection and no track in {frames}",
    ),
    "not_output": Cause(
        "detected but not output",
        "not output",
        "The detector gave a box for a label, but no row came of it.",
        "{object} is detected but has no track in {frames}",
    ),
    "missed": Cause(
        "missed",
        "missed",
        "A label has no row. With --detections, this is split between detector and tracker.",
        "{object} has no track in {frames}",
    ),
    "late_starts": Cause(
        "late starts",
        "late",
        "An object's first row comes late.",
        "{object} waits {frames} for its first track",
    ),
    "false_tracks": Cause(
        "false tracks",
        "false",
        "A track, or a part of one, follows something that has no label.",
        "{track} follows nothing that is labelled in {frames}",
    ),
    "duplicates": Cause(
        "duplicates",
        "duplicate",
        "A second track lies on an object that already has one.",
        "{track} is a second track on {object} in {frames}",
    ),
    "overlong_predictions": Cause(
        "overlong predictions",
        "overlong",
        "A track goes on after its object has gone.",
        "{track} goes on for {frames} without {object}",
    ),
    "wrong_class": Cause(
        "wrong class",
        "misclassed",
        "A row lies on a label of another class.",
        "{object} is given another class in {frames}, here by {track}",
    ),
    "switches": Cause(
        "switches",
        "switch",
        "An object changes its track, or a track changes its object.",
        "{object} is off its main track in {frames}, here on {track}",
    ),
    "placement": Cause(
        "placement",
        "placement",
        "A row's centre is between 0.1 m and 4 m from its label's.",
        "{object} is misplaced in {frames}, at worst by {offset} with {track}",
    ),
}
