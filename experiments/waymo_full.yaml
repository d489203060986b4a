# The default model on Waymo.
data:
  waymo_full:
    format: waymo
    description: Waymo validation, CasA
    root: external/waymo/labels  # training/ and validation/, or waymo_infos_{train,val}.pkl
    detections: external/waymo/detections  # casa/train.pkl and val.pkl
    detectors: [casa]
    train_split: train
    eval_split: val
train:
  epochs: 8
  steps_per_epoch: 4000
  clip_frames: 100
  window_frames: 120
  validation_folds: 40
