# The recipe of the shipped KITTI weights: the default ones, fine-tuned on the 10 training sequences.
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
