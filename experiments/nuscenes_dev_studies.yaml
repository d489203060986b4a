# The budget of the ablation tables: nuscenes_dev.yaml with fewer steps.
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
  epochs: 2
  steps_per_epoch: 1000
