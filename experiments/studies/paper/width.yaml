title: "S-3 on the paper's network: its width C, with a learning rate in proportion to 1 / C"
settings: {preset: paper}
columns: [amota, amotp, fps, parameters, gflops]
measure_cost: true
rows:
  C = 32: {model.width: 32, train.learning_rate: 0.003}
  C = 64: {model.width: 64, train.learning_rate: 0.0015}
  C = 128: {}
