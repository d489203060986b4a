title: "S-3: the network's width C"
columns: [amota, amotp, fps, parameters, gflops]
measure_cost: true
matrix:
  model.width: [16, 32, 64]
