# The paper's network and its full recipe on the official splits. It needs a GPU.
preset: paper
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
  epochs: 24
  steps_per_epoch: 0  # every window, in both directions
  frames_per_step: 8  # one step a clip
  learning_rate: 0.0002
  schedule: constant
  weight_decay: 0.002
  gradient_clip: 0.0
  validation_folds: 12
compute:
  device: auto
