"""Is a difference real? A paired bootstrap over scenes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Comparable, labels_of

CAVEAT = (
    "Intervals are 95%, from a paired bootstrap over scenes. "
    "They leave out the variance between training seeds."
)


@dataclass
class Difference:
    """One figure of two files, and the 95% interval of their difference."""

    a: float
    b: float
    difference: float  # b minus a
    low: float
    high: float


def differences(
    a: Comparable, b: Comparable, scene_count: int, resamples: int = 1000, seed: int = 0
) -> dict[str, Difference]:
    """Both files are scored on the same draws of scenes, so a scene's difficulty cancels."""
    draws = np.random.default_rng(seed).multinomial(
        scene_count, np.full(scene_count, 1 / scene_count), resamples
    )
    weights = np.vstack([np.ones(scene_count, np.int64), draws])
    first, second = a.figures(weights), b.figures(weights)
    result = {}
    for name in first[0]:
        if name != "gt":
            gaps = np.array([y[name] - x[name] for x, y in zip(first, second, strict=True)])
            known = gaps[1:][~np.isnan(gaps[1:])]
            # One scene resamples only to itself, which would look like certainty.
            ends = (
                np.percentile(known, [2.5, 97.5])
                if len(known) and scene_count > 1
                else [np.nan] * 2
            )
            result[name] = Difference(
                first[0][name], second[0][name], float(gaps[0]), *map(float, ends)
            )
    return result


def largest_differences(
    a: Comparable, b: Comparable, scenes: list[Scene], most: int = 8
) -> dict[str, list[dict[str, Any]]]:
    """Scenes by errors and objects by matched frames, as `Comparable.errors` counts them."""
    (errors_a, hits_a), (errors_b, hits_b) = a.errors(), b.errors()
    by_scene = [
        {"scene": scenes[i].name, "errors_a": int(errors_a[i]), "errors_b": int(errors_b[i])}
        for i in np.argsort(-abs(errors_b - errors_a), kind="stable")[:most]
        if errors_a[i] != errors_b[i]
    ]
    gaps = {key: abs(hits_b.get(key, 0) - hits_a.get(key, 0)) for key in sorted({*hits_a, *hits_b})}
    by_object = []
    for key in sorted(filter(gaps.get, gaps), key=lambda key: -gaps[key])[:most]:
        scene, identity = scenes[key[0]], key[1]
        labels = labels_of(scene)
        by_object.append(
            {
                "scene": scene.name,
                "object": scene.label_names[identity],
                "class": scene.class_names[labels.classes[labels.ids == identity][0]],
                "tracked_a": hits_a.get(key, 0),
                "tracked_b": hits_b.get(key, 0),
            }
        )
    return {"scenes": by_scene, "objects": by_object}
