title: "S-4 on the paper's network at C = 32: the track feature"
settings: {preset: paper, model.width: 32, train.learning_rate: 0.003}
columns: [amota, amotp, mota, ids, frag]
rows:
  without track feature: {model.track_feature: false}
  with track feature: {model.track_feature: true}
