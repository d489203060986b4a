title: "S-5: MOTA and MOTP per Waymo class, at LEVEL_2"
format: waymo
columns: [mota/vehicle, mota/pedestrian, mota/cyclist, motp/vehicle, motp/pedestrian, motp/cyclist]
rows:
  GRAE: {}
baselines: [greedy, kalman]
