title: "S-5: MOTA and MOTP per Waymo class, at LEVEL_2"
format: waymo
columns: [mota/vehicle, mota/pedestrian, mota/cyclist, motp/vehicle, motp/pedestrian, motp/cyclist]
reference: paper
rows:
  3dmotformer: {preset: 3dmotformer, train.schedule: cosine}
  paper: {preset: paper}
  default: {preset: default, train.epochs: 2, train.steps_per_epoch: 1000}
baselines: [greedy, kalman]
