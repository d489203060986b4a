title: "The length of training, for the paper's network at C = 32 and 3DMOTFormer. An epoch has 1,500 frames"
columns: [amota, amotp, mota, ids, frag]
curve: true
reference: kalman
rows:
  paper, 1 epoch: {preset: paper, model.width: 32, train.learning_rate: 0.003, train.epochs: 1}
  paper, 2 epochs: {preset: paper, model.width: 32, train.learning_rate: 0.003, train.epochs: 2}
  paper, 4 epochs: {preset: paper, model.width: 32, train.learning_rate: 0.003, train.epochs: 4}
  paper, 8 epochs: {preset: paper, model.width: 32, train.learning_rate: 0.003, train.epochs: 8}
  paper, 16 epochs: {preset: paper, model.width: 32, train.learning_rate: 0.003, train.epochs: 16}
  3dmotformer, 1 epoch: {preset: 3dmotformer, train.epochs: 1}
  3dmotformer, 2 epochs: {preset: 3dmotformer, train.epochs: 2}
  3dmotformer, 4 epochs: {preset: 3dmotformer, train.epochs: 4}
  3dmotformer, 8 epochs: {preset: 3dmotformer, train.epochs: 8}
  3dmotformer, 16 epochs: {preset: 3dmotformer, train.epochs: 16}
baselines: [kalman]
