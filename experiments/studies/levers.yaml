title: "The default model with one of its additions switched off"
columns: [amota, amotp, mota, ids, frag]
rows:
  full model: {}
  map frame for the encoders: {model.geometry: map}
  no track head: {model.track_head: false}
  the paper's motion in place of the filter: {train.rollout.motion: displacement}
  scores not ranked: {train.rollout.rank_scores: false}
  no wide gate for new tracks: {train.rollout.fast_births: false}
  no height, heading vote or steady ends:
    train.rollout: {use_height: false, steady_heading: false, steady_ends: false}
  no augmentation:  # every clip runs under the rules that the rows are scored with
    train.augment:
      {benchmark_rules: 1, mirror: 0, resize: 0, warp_scores: 0, cut_range: 0,
       retime: 0, stand_in_velocity: 0, sensor_frame: 0, hide_ego: 0, hide_classes: 0}
  detector's score alone: {track.detector_share: 1}
  detector's boxes: {track.smooth_boxes: false}
  duplicates output: {track.duplicate_share: 0}
  missed tracks output once: {track.output_misses: 1}
