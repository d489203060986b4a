# The recipe of the shipped non-commercial refiner, on the data of default.yaml and simulated drives.
# `dvc repro judge` trains it alone.
data:
  offline:
    format: nuscenes
    description: nuScenes dev_val (30 scenes of val), CenterPoint without velocity
    root: external/data/nuscenes/v1.0-trainval
    detections: external/data/nuscenes/detections
    detectors: [centerpoint, megvii]
    train_split: dev_train
    eval_split: dev_val
    also_train_on:
      - name: camera
        format: table
        root: external/data/tables/nuscenes/labels
        detections: external/data/tables/nuscenes/detections
        detectors: [sparsedrive]
        train_split: train
        terms: non-commercial
      - name: kitti
        format: kitti
        root: external/data/kitti/training
        detections: external/data/kitti/detections
        detectors: [pointrcnn, casa]
        poses: external/data/kitti/training/poses_orbslam3
        train_split: train
      - name: argoverse
        format: table
        root: external/data/tables/argoverse1/labels
        detections: external/data/tables/argoverse1/detections
        detectors: [cbgs]
        train_split: train
        terms: non-commercial
        label_heights: false
      - {name: practice, format: simulated, scenes: 500, seed: 1}
      - {name: drives, format: simulated, kind: drives, scenes: 500, seed: 1}
refiner:
  offline: {models: [default, open]}
train:
  validation_folds: 0
  shares:
    centerpoint: 23
    megvii: 14
    camera/sparsedrive: 12
    kitti/pointrcnn: 12
    kitti/casa: 9
    argoverse/cbgs: 10
    practice: 10
    drives: 10
