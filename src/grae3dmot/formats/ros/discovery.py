"""What to read from a bag: its topics of boxes, and the frame that stands still."""

import logging
from collections import Counter
from itertools import islice

from grae3dmot.core.boxes import MAX_SENSORS
from grae3dmot.core.errors import GraeError
from grae3dmot.formats.ros.bag import TF_STATIC, Bag, Topic
from grae3dmot.formats.ros.definitions import TRACKED_TYPE, BadMessage, decode
from grae3dmot.formats.ros.messages import TRACKS_TOPIC
from grae3dmot.formats.ros.objects import frame_name
from grae3dmot.formats.ros.transforms import SECOND, NoTransform, Transforms, is_world
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.unused import say_unheeded

log = logging.getLogger(__name__)
_SETTLING_NS = 2 * SECOND  # the nodes of a robot don't all start at once
_VOTERS = 10  # the first messages with boxes, which outvote a stray one in another frame


def discover(bag: Bag, settings: ReadSettings, role: str) -> tuple[list[Topic], str, Transforms]:
    """Return the topics, the world frame and the transforms that were read to find it.

    It reads as far as it must, since localisation may start long after the detector does.
    """
    topics = _topics(bag, settings, role)
    given = settings.world_frame and frame_name(settings.world_frame)
    frames = {topic: _usual_frame(bag, topic) for topic in topics}
    topic = next((topic for topic in topics if frames[topic] is not None), topics[0])
    frame = (given or "map") if frames[topic] is None else str(frames[topic])
    needed = {name: own for own, name in frames.items() if name is not None} or {frame: topic}
    if settings.ego_frame:
        needed.setdefault(frame_name(settings.ego_frame), topic)
    transforms, found_ns = Transforms(), None
    for tf, message in bag.messages(bag.transforms_for([one.name for one in topics])):
        try:
            decoded = decode(message.data, tf.type, tf.definition)
        except BadMessage:  # the stream counts it
            continue
        transforms.add(decoded, message.topic == TF_STATIC, message.log_ns)
        if found_ns is None:
            world = given or transforms.world_of(frame)
            settled = given or world == frame or transforms.moves(world, frame)
            connected = all(transforms.connects(world, name) for name in needed)
            if settled and connected and (given or is_world(world)):
                found_ns = message.log_ns
        elif message.log_ns > found_ns + _SETTLING_NS:
            break
    world = given or transforms.world_of(frame)
    for name, own in needed.items():
        try:
            transforms.route(world, name)
        except NoTransform as error:
            advice = f". To take '{frame}' for a fixed frame, give --world-frame {frame}"
            raise GraeError(f"{own.place}: {error}{advice * (name == frame != '')}") from None
    if role == "detections" and not (given or is_world(world) or transforms.moves(world, frame)):
        log.warning(
            "%s: no transform tells how '%s' moves, so it is taken to stand still. "
            "If it moved, record /tf as well",
            *(topic.place, world),
        )
    return topics, world, transforms


def _usual_frame(bag: Bag, topic: Topic) -> str | None:
    votes = Counter(objects.frame_id for objects in islice(bag.boxes(topic), _VOTERS))
    return next((name for name, count in votes.items() if 2 * count >= max(votes.values())), None)


def _topics(bag: Bag, settings: ReadSettings, role: str) -> list[Topic]:
    if role == "detections":
        names: list[str | None] = [*settings.topics] or [None]
        topics = list(dict.fromkeys(bag.choose(list(TRACKED_TYPE), name, role) for name in names))
        if len(topics) > MAX_SENSORS:
            raise GraeError(f"{bag.path}: {len(topics)} topics; the limit is {MAX_SENSORS} sensors")
        return topics
    is_of_labels = role == "labels" and settings.label_topic not in settings.topics
    wanted = settings.topics if role == "tracks" else list(filter(None, [settings.label_topic]))
    # The options that read the detections also read their tracks.
    if {t.name for t in bag.topics if t.type in TRACKED_TYPE.values()} == {TRACKS_TOPIC}:
        if wanted not in ([], [TRACKS_TOPIC]) and (role == "tracks" or is_of_labels):
            option = "--label-topic" if role == "labels" else "--topic"
            say_unheeded(bag.path, option, f"whose only tracks are in {TRACKS_TOPIC}")
        wanted = []
    if len(wanted) > 1:
        raise GraeError(f"{bag.path}: tracks are read from one topic; give --topic only once")
    return [bag.choose(list(TRACKED_TYPE.values()), next(iter(wanted), None), role)]
