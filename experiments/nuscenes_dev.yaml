# The default model on the dev splits alone, with three seeds for studies. The splits divide 119
# scenes of nuScenes val by drive; docs/results.md describes them.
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
  seeds: [0, 1, 2]
