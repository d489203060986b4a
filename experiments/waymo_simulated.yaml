# S-5 on the simulated mini split in the Waymo format. `grae ablations waymo` makes the table.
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
  validation_folds: 0
ablations:
  output: experiments/results
