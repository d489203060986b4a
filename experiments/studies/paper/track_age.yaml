title: "S-2 on the paper's network at C = 32: frames λ that an unmatched track lives, without retraining"
settings: {preset: paper, model.width: 32, train.learning_rate: 0.003}
columns: [amota, amotp, mota, ids, frag]
matrix:
  track.max_track_age: [3, 6, 9, 12, 15]
