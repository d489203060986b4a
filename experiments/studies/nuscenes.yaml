title: "Every tracker on the same detections"
data: nuscenes_dev
columns: [amota, amotp, mota, ids, frag]
reference: paper
rows:
  paper: {preset: paper}
  3dmotformer: {preset: 3dmotformer}
  default: {preset: default}
weights:
  shipped weights: default
baselines: [greedy, kalman]
files:
  MCTrack: external/nuscenes/peer_results/mctrack_dev_val.json
