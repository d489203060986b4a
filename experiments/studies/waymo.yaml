title: "S-5: MOTA and MOTP per Waymo class, at LEVEL_2"
format: waymo
columns: [mota/vehicle, mota/pedestrian, mota/cyclist, motp/vehicle, motp/pedestrian, motp/cyclist]
reference: paper
rows:
  3dmotformer: {preset: 3dmotformer}
  paper: {preset: paper}
  default: {preset: default}
baselines: [greedy, kalman]
