# Fine-tunes the shipped weights on your own tables and classes. See docs/guides/own-data.md.
data:
  own:
    format: table
    description: your own tables
    root: external/own/labels  # train.csv and val.csv, or .parquet
    detections: external/own/detections  # mine/train.csv and mine/val.csv
    detectors: [mine]
    train_split: train
    eval_split: val
train:
  init: default  # non-commercial; `open` gives free weights, as does "" for a start from scratch
  learning_rate: 0.001
  epochs: 4
  steps_per_epoch: 250
