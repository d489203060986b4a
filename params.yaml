# The pipeline's settings. docs/reference/settings.md explains them, and those that can be added.
preset: default # default, paper or 3dmotformer
listed_for: default # the preset whose values are spelled out below

# A key for each data set that `dvc repro` runs. `grae use` switches to others.
data:
  nuscenes:
    format: nuscenes
    description: simulated mini split in the nuScenes format
    root: data/nuscenes/v1.0-trainval
    detections: data/nuscenes/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val
  waymo:
    format: waymo
    description: simulated mini split in the Waymo format
    root: data/waymo/labels
    detections: data/waymo/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val

extract:
  class_map: {} # your name: ours

cache:
  min_score: 0.0
  nms_iou: 0.3

model:
  width: 16 # C
  edge: g_j-g_i # g_i, f_i, f_j-f_i or g_j-g_i
  spatial_radius: .inf # d_S in metres; .inf for no limit
  track_feature: true

train:
  init: '' # weights to fine-tune
  seed: 0
  epochs: 3
  steps_per_epoch: 200
  learning_rate: 0.003
  validation_folds: 5

compute:
  device: cpu
  precision: 32-true
  devices: 1
  nodes: 1
  threads: 1
  segment_ops: torch # torch, or torch_scatter after `make scatter`

track:
  settings: '' # a file from `grae tune`
  baselines: [greedy, kalman] # greedy, kalman, or your own associator as package.module:Class
  max_track_age: 0 # λ, in frames; 0 leaves it to max_track_age_s
  min_output_score: 0.0
  class_min_output_score: {} # in place of it, as in {pedestrian: 0.3}

evaluate:
  official: false # true runs the benchmark's own package
  clip: true

ablations:
  output: outputs/tables # where the tables go
  seeds: [0]
  resamples: 1000
