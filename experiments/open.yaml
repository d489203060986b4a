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
      - {name: drives, format: simulated, kind: drives, scenes: 4000, seed: 0}
      - {name: practice, format: simulated, scenes: 1000, seed: 0}
train:
  epochs: 20
  validation_folds: 0
  replay_share: 0.5
  shares: {simulated: 0.2, drives: 85, practice: 15}
  augment: {benchmark_rules: 0.2, blur: 0.15, echoes: 0.25, gaps: 0.1, cut_range: 0.5}
