# The recipe of the shipped default weights. Its splits divide 119 scenes of nuScenes val by drive;
# docs/results.md describes them. Settings were chosen by cross-validation, so all drives train.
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
  epochs: 10
  validation_folds: 0
ablations:
  seeds: [0, 1, 2]
