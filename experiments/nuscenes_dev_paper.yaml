# The paper's network with a short recipe, on the splits of nuscenes_dev.yaml, scored by the devkit.
preset: paper
data:
  nuscenes_dev:
    format: nuscenes
    description: nuScenes dev_val (30 scenes of val), CenterPoint without velocity
    root: external/nuscenes/v1.0-trainval
    detections: external/nuscenes/detections
    detectors: [centerpoint]
    train_split: dev_train
    eval_split: dev_val
evaluate:
  official: true
