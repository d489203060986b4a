"""What to read from a bag: its topic of boxes, and the frame that stands still."""

import logging
from collections import Counter
from itertools import islice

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


def discover(bag: Bag, settings: ReadSettings, role: str) -> tuple[Topic, str, Transforms]:
    """Return the topic, the world frame and the transforms that were read to find it.

    It reads as far as it must, since localisation may start long after the detector does.
    """
    topic = _topic(bag, settings, role)
    votes = Counter(objects.frame_id for objects in islice(bag.boxes(topic), _VOTERS))
    given = settings.world_frame and frame_name(settings.world_frame)
    usual = (name for name, count in votes.items() if 2 * count >= max(votes.values()))
    frame = next(usual, given or "map")
    needed = [frame, *([frame_name(settings.ego_frame)] if settings.ego_frame else [])]
    transforms, found_ns = Transforms(), None
    for tf, message in bag.messages(bag.transforms_for(topic.name)):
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
    for name in needed:
        try:
            transforms.route(world, name)
        except NoTransform as error:
            advice = f". To take '{frame}' for a fixed frame, give --world-frame {frame}"
            raise GraeError(f"{topic.place}: {error}{advice * (name == frame != '')}") from None
    if role == "detections" and not (given or is_world(world) or transforms.moves(world, frame)):
        log.warning(
            "%s: no transform tells how '%s' moves, so it is taken to stand still. "
            "If it moved, record /tf as well",
            *(topic.place, world),
        )
    return topic, world, transforms


def _topic(bag: Bag, settings: ReadSettings, role: str) -> Topic:
    if role == "detections":
        return bag.choose(list(TRACKED_TYPE), settings.topic, role)
    wanted = settings.label_topic if role == "labels" else settings.topic
    # The options that read the detections also read their tracks.
    if {t.name for t in bag.topics if t.type in TRACKED_TYPE.values()} == {TRACKS_TOPIC}:
        if wanted not in (None, TRACKS_TOPIC) and (role == "tracks" or wanted != settings.topic):
            option = "--label-topic" if role == "labels" else "--topic"
            say_unheeded(bag.path, option, f"whose only tracks are in {TRACKS_TOPIC}")
        wanted = None
    return bag.choose(list(TRACKED_TYPE.values()), wanted, role)
