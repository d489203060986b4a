title: "The model beside the baselines"
columns: [amota, amotp, mota, ids, frag]
rows:
  GRAE: {}
baselines: [greedy, kalman]
