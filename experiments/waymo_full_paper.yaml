# The paper's network on Waymo. The paper gives a recipe only for nuScenes, so this is that one.
preset: paper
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
