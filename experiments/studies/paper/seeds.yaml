title: "Three seeds of the full model of S-1 to S-4: the paper's network at C = 32"
settings: {preset: paper, model.width: 32, train.learning_rate: 0.003}
columns: [amota, amotp, mota, ids, frag]
matrix:
  train.seed: [0, 1, 2]
baselines: [kalman]
