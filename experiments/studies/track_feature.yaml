title: "S-4: the track feature"
columns: [amota, amotp, mota, ids, frag]
rows:
  without track feature: {model.track_feature: false}
  with track feature: {model.track_feature: true}
