# The default's ablation tables: one seed and a short recipe, on one detector of the dev splits.
data:
  nuscenes_dev:
    format: nuscenes
    description: nuScenes dev_val (30 scenes of val), CenterPoint without velocity
    root: external/nuscenes/v1.0-trainval
    detections: external/nuscenes/detections
    detectors: [centerpoint]
    train_split: dev_train
    eval_split: dev_val
train:
  epochs: 2
  steps_per_epoch: 1000
  validation_folds: 0
ablations:
  output: experiments/results
