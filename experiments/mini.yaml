# The simulated mini split, as params.yaml comes. Apply it with `grae use` to go back.
data:
  nuscenes:
    format: nuscenes
    description: simulated mini split in the nuScenes format
    root: data/nuscenes/v1.0-trainval
    detections: data/nuscenes/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val
  waymo:
    format: waymo
    description: simulated mini split in the Waymo format
    root: data/waymo/labels
    detections: data/waymo/detections
    detectors: [simulated]
    train_split: sim_train
    eval_split: sim_val
train:
  epochs: 3
  steps_per_epoch: 200
