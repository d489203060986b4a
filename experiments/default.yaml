# The recipe of the shipped weights. `--root` is the folder that holds nuscenes/, tables/ and kitti/.
# Settings were chosen by cross-validation, so all drives train and the last epoch is kept.
data:
  default:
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
      - {name: practice, format: simulated, scenes: 1500, seed: 0}
train:
  epochs: 24
  validation_folds: 0
  shares:
    centerpoint: 26
    megvii: 18
    camera/sparsedrive: 11
    kitti/pointrcnn: 10
    kitti/casa: 8
    argoverse/cbgs: 11
    practice: 16
