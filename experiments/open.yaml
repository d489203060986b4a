# The recipe of the shipped `open` weights: from scratch, on simulated scenes alone.
# The mini split gives the classes, and is what the last two stages track and score.
data:
  open:
    format: nuscenes
    description: simulated mini split in the nuScenes format
    root: data/nuscenes/v1.0-trainval
    detections: data/nuscenes/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val
    also_train_on:
      - {name: drives, format: simulated, kind: drives, scenes: 4500, seed: 0}
      - {name: practice, format: simulated, scenes: 1500, seed: 0}
refiner:
  open: {models: [open, open, kalman]}  # the shipped `offline_open`
train:
  epochs: 22
  validation_folds: 0
  shares: {simulated: 0.1, drives: 80, practice: 20}
  # Each scene has a detector of its own, and the confidence must not learn any of them by heart.
  confidence_decay: 1.2
  replay_share: 0.35
  # The drives already hold most of these faults, and several scales of scores.
  augment:
    benchmark_rules: 0.15
    warp_scores: 0.45
    blur: 0.05
    echoes: 0.15
    one_class: 0.2
    gaps: 0.1
    cut_range: 0.5
    only_real: 0.04
  # These weights doubt real detectors' middling boxes more than `default` does. The three rules
  # change the output alone, and no training step.
  rollout: {min_output_score: 0.4, floor_score: 0.4, strong_precision: 0.32}
