title: "S-1 on the paper's network at C = 32: the spatial edge, and the distance d_S that masks it"
settings: {preset: paper, model.width: 32, train.learning_rate: 0.003}
columns: [amota, amotp, mota, ids, frag]
matrix:
  model.spatial_radius: [5, .inf]
  model.edge: [g_i, f_i, f_j-f_i, g_j-g_i]
