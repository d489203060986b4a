# The paper's network on the dev splits, with its preset's recipe, which a CPU can pay for in every
# row of its tables. `grae ablations paper nuscenes` makes them, and `dvc repro` the shipped `paper`.
preset: paper
data:
  nuscenes_dev:
    format: nuscenes
    description: nuScenes dev_val (30 scenes of val), CenterPoint without velocity
    root: external/nuscenes/v1.0-trainval
    detections: external/nuscenes/detections
    detectors: [centerpoint, megvii]
    train_split: dev_train
    eval_split: dev_val
train:
  validation_folds: 0
ablations:
  output: experiments/results
