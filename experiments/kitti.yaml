# The default weights, fine-tuned on the 10 training sequences of KITTI.
data:
  kitti:
    format: kitti
    description: KITTI val (11 sequences), PointRCNN
    root: external/kitti/training
    detections: external/kitti/detections
    detectors: [pointrcnn, casa]
    poses: external/kitti/training/poses_orbslam3  # or leave it out to use training/oxts
    train_split: train
    eval_split: val
train:
  init: default
  validation_folds: 0
  epochs: 2
  steps_per_epoch: 600
  learning_rate: 0.001
  augment: {stand_in_velocity: 0.05}  # KITTI's detectors give no velocity
