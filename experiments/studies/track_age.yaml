title: "S-2: frames λ that an unmatched track lives, without retraining"
columns: [amota, amotp, mota, ids, frag]
matrix:
  track.max_track_age: [3, 6, 9, 12, 15]
