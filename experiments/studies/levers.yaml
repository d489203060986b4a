title: "The default model with one of its choices changed"
columns: [amota, amotp, mota, ids, frag]
rows:
  full model: {}
  map frame for the encoders: {model.geometry: map}
  three times the neighbours and candidates: {model.neighbours: 15, model.candidates: 15}
  two rounds, and candidates of other classes: {model.rounds: 2, model.other_class_candidates: 2}
  no augmentation:
    train.augment: {mirror: 0, resize: 0, warp_scores: 0, retime: 0, stand_in_velocity: 0, sensor_frame: 0, hide_ego: 0, hide_classes: 0}
  one clip a batch: {train.clips_per_batch: 1}
  detector's score alone: {track.detector_share: 1}
  learned confidence alone: {track.detector_share: 0}
  detector's boxes: {track.smooth_boxes: false}
  duplicates output: {track.duplicate_share: 0}
  unlikely tracks end early: {track.end_confidence: 0.005}
  only likely missed tracks output: {track.grace_misses: 0}
  missed tracks output once: {track.output_misses: 1}
  missed tracks never output: {track.output_misses: 0}
