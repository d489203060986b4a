# DVC cannot watch a list of paths, so the files of also_train_on are no dependency of extract.
stages:
  extract:
    foreach: ${data}
    do:
      cmd: grae stage extract ${key}
      deps:
        - ${item.root}
        - ${item.detections}
        - src/grae3dmot/core
        - src/grae3dmot/datasets
        - src/grae3dmot/pipeline/folders.py
        - src/grae3dmot/pipeline/params.py
        - src/grae3dmot/pipeline/progress.py
        - src/grae3dmot/pipeline/stages/extract.py
      params:
        - data.${key}
        - extract
      outs:
        - outputs/${key}/train_scenes
        - outputs/${key}/eval_scenes

  cache:
    foreach: ${data}
    do:
      cmd: grae stage cache ${key}
      deps:
        - outputs/${key}/train_scenes
        - src/grae3dmot/core
        - src/grae3dmot/pipeline/folders.py
        - src/grae3dmot/pipeline/params.py
        - src/grae3dmot/pipeline/progress.py
        - src/grae3dmot/pipeline/stages/cache.py
        - src/grae3dmot/training/cache.py
      params:
        - cache
      outs:
        - outputs/${key}/cache

  # Its checkpoints lie in outputs/NAME/checkpoints, where DVC doesn't delete them before a rerun.
  train:
    foreach: ${data}
    do:
      cmd: grae stage train ${key}
      deps:
        - outputs/${key}/cache
        - src/grae3dmot/core
        - src/grae3dmot/datasets/profiles.py
        - src/grae3dmot/datasets/stand_in.py
        - src/grae3dmot/evaluation
        - src/grae3dmot/models
        - src/grae3dmot/pipeline/folders.py
        - src/grae3dmot/pipeline/params.py
        - src/grae3dmot/pipeline/run_details.py
        - src/grae3dmot/pipeline/runs.py
        - src/grae3dmot/pipeline/stages/train.py
        - src/grae3dmot/tracking
        - src/grae3dmot/training
      params:
        - preset
        - model
        - train
        - compute
      outs:
        - outputs/${key}/model

  track:
    foreach: ${data}
    do:
      cmd: grae stage track ${key}
      deps:
        - outputs/${key}/eval_scenes
        - outputs/${key}/model
        - src/grae3dmot/core
        - src/grae3dmot/datasets
        - src/grae3dmot/models
        - src/grae3dmot/pipeline/folders.py
        - src/grae3dmot/pipeline/params.py
        - src/grae3dmot/pipeline/progress.py
        - src/grae3dmot/pipeline/stages/track.py
        - src/grae3dmot/pipeline/track_files.py
        - src/grae3dmot/pipeline/track_kinds.py
        - src/grae3dmot/tracking
      params:
        - preset
        - track
      outs:
        - outputs/${key}/tracks

  evaluate:
    foreach: ${data}
    do:
      cmd: grae stage evaluate ${key}
      deps:
        - ${item.root}
        - outputs/${key}/model
        - outputs/${key}/tracks
        - src/grae3dmot/core
        - src/grae3dmot/datasets
        - src/grae3dmot/evaluation
        - src/grae3dmot/pipeline/folders.py
        - src/grae3dmot/pipeline/params.py
        - src/grae3dmot/pipeline/results.py
        - src/grae3dmot/pipeline/run_details.py
        - src/grae3dmot/pipeline/runs.py
        - src/grae3dmot/pipeline/stages/evaluate.py
        - src/grae3dmot/viewer
      params:
        - track
        - evaluate
      metrics:
        - outputs/${key}/metrics.json:
            cache: false
      plots:
        - outputs/${key}/curves.csv:
            cache: false
            template: .dvc/plots/curves.json
            title: ${key}
