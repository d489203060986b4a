# S-5 on the simulated mini split in the Waymo format. `grae ablations waymo` makes the table.
# The recipe is that of nuscenes_dev_paper.yaml.
preset: paper
data:
  waymo:
    format: waymo
    description: simulated mini split in the Waymo format
    root: data/waymo/labels
    detections: data/waymo/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val
train:
  epochs: 2
  steps_per_epoch: 300
  learning_rate: 0.002
  schedule: cosine
  gradient_clip: 0.25
  validation_folds: 0
ablations:
  output: experiments/results
