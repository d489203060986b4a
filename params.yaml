# The pipeline's settings. docs/parameters.md explains each one.
preset: default  # or paper

# A key for each data set that `dvc repro` runs. `grae use` switches this to a real one.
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
  score_scale: null  # probability, logit or percent; null is the format's usual one
  time_unit: null  # of a table: s, ms, us or ns; null is seconds
  class_map: {}

cache:
  min_score: 0.0
  nms_iou: 0.3

# In model, train and track, null takes the preset's value.
model:
  width: null  # C
  edge: null  # g_i, f_i, f_j-f_i or g_j-g_i
  spatial_radius: null  # d_S in metres; .inf for no limit
  track_feature: null

train:
  seed: null
  epochs: 3
  steps_per_epoch: 200
  learning_rate: null
  validation_folds: null
  init: null  # weights to fine-tune

compute:
  device: cpu
  precision: 32-true
  devices: 1
  nodes: 1
  threads: 1
  segment_ops: torch  # or torch_scatter, after `make scatter`

track:
  max_track_age: null  # λ, in frames
  min_output_score: null
  baselines: [greedy, kalman]  # or your own associator, as package.module:Class

evaluate:
  official: false  # true runs the benchmark's own package
  clip: true

ablations:
  seeds: [0]
  resamples: 1000
