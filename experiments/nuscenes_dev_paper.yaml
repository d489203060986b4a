# The paper's network on the dev splits, with a budget that a CPU can pay for every row of its tables:
# 600 steps of one frame each, at a higher rate than the preset's.
# `grae ablations paper nuscenes` makes the tables.
preset: paper
data:
  nuscenes_dev:
    format: nuscenes
    description: nuScenes dev_val (30 scenes of val), CenterPoint without velocity
    root: external/nuscenes/v1.0-trainval
    detections: external/nuscenes/detections
    detectors: [centerpoint]
    train_split: dev_train
    eval_split: dev_val
train:
  epochs: 2
  steps_per_epoch: 300
  learning_rate: 0.002
  schedule: cosine
  gradient_clip: 0.25
  validation_folds: 0
ablations:
  output: experiments/results
