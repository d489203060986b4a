# The default model on the official splits. For a test submission, set eval_split to test.
data:
  nuscenes_full:
    format: nuscenes
    description: nuScenes val, CenterPoint
    root: external/nuscenes/v1.0-trainval
    detections: external/nuscenes/detections  # centerpoint/train.json and val.json
    detectors: [centerpoint]
    train_split: train
    eval_split: val
train:
  epochs: 8
  steps_per_epoch: 2000
  validation_folds: 12
