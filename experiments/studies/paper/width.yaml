title: "S-3 on the paper's network: its width C"
settings: {preset: paper}
columns: [amota, amotp, fps, parameters, gflops]
measure_cost: true
matrix:
  model.width: [32, 64, 128]
