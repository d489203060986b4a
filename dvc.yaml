# A test compares each stage's deps with what it imports and opens.
vars:
  - refiner: {}  # params.yaml may add to it

stages:
  # DVC has no dependency that is optional or a list. So this stage links such files into a folder
  # for each later stage. `persist` keeps DVC from restoring the links as copies.
  link:
    foreach: ${data}
    do:
      cmd: grae stage link ${key}
      deps:
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/params.py
        - src/grae3dmot/experiments/sections.py
        - src/grae3dmot/experiments/stages/link.py
        - src/grae3dmot/formats
        - src/grae3dmot/jobs
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
      params:
        - data.${key}
        - train.init
        - track.baselines
        - track.settings
      outs:
        - outputs/${key}/inputs:
            cache: false
            persist: true
        - outputs/${key}/inputs.json:
            push: false

  extract:
    foreach: ${data}
    do:
      cmd: grae stage extract ${key}
      deps:
        - ${item.root}
        - ${item.detections}
        - outputs/${key}/inputs/extract
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/stages/extract.py
        - src/grae3dmot/formats
        - src/grae3dmot/jobs/progress.py
        - src/grae3dmot/simulation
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
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/params.py
        - src/grae3dmot/experiments/sections.py
        - src/grae3dmot/experiments/stages/cache.py
        - src/grae3dmot/formats/__init__.py
        - src/grae3dmot/formats/conversion.py
        - src/grae3dmot/formats/interface.py
        - src/grae3dmot/formats/mistakes.py
        - src/grae3dmot/formats/settings.py
        - src/grae3dmot/formats/source.py
        - src/grae3dmot/jobs/progress.py
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
      params:
        - data.${key}.format
        - cache
      outs:
        - outputs/${key}/cache

  # Its checkpoints lie in outputs/NAME/checkpoints, where DVC doesn't delete them before a rerun.
  # It validates under its format's rules, and KITTI's benchmark scores through KITTI's files.
  train:
    foreach: ${data}
    do:
      cmd: grae stage train ${key}
      deps:
        - outputs/${key}/cache
        - outputs/${key}/inputs/train
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/evaluation/benchmarks
        - src/grae3dmot/evaluation/metrics
        - src/grae3dmot/evaluation/names.py
        - src/grae3dmot/evaluation/report.py
        - src/grae3dmot/evaluation/scoring.py
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/params.py
        - src/grae3dmot/experiments/run_details.py
        - src/grae3dmot/experiments/runs.py
        - src/grae3dmot/experiments/sections.py
        - src/grae3dmot/experiments/stages/train.py
        - src/grae3dmot/formats/__init__.py
        - src/grae3dmot/formats/conversion.py
        - src/grae3dmot/formats/interface.py
        - src/grae3dmot/formats/kitti
        - src/grae3dmot/formats/mistakes.py
        - src/grae3dmot/formats/nuscenes/__init__.py
        - src/grae3dmot/formats/settings.py
        - src/grae3dmot/formats/source.py
        - src/grae3dmot/formats/table/__init__.py
        - src/grae3dmot/formats/unused.py
        - src/grae3dmot/formats/waymo/__init__.py
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
      params:
        - preset
        - listed_for
        - model
        - train
        - compute
      outs:
        - outputs/${key}/model

  # The offline mode's refiner, for the data sets that the `refiner` section names.
  judge:
    foreach: ${refiner}
    do:
      cmd: grae stage judge ${key}
      deps:
        - outputs/${key}/cache
        - outputs/${key}/inputs/train
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/params.py
        - src/grae3dmot/experiments/sections.py
        - src/grae3dmot/experiments/stages/judge.py
        - src/grae3dmot/formats/__init__.py
        - src/grae3dmot/formats/conversion.py
        - src/grae3dmot/formats/interface.py
        - src/grae3dmot/formats/mistakes.py
        - src/grae3dmot/formats/settings.py
        - src/grae3dmot/formats/source.py
        - src/grae3dmot/jobs/progress.py
        - src/grae3dmot/jobs/workers
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
        - src/grae3dmot/weights
      params:
        - preset
        - listed_for
        - train
        - refiner.${key}
      outs:
        - outputs/${key}/refiner.safetensors

  track:
    foreach: ${data}
    do:
      cmd: grae stage track ${key}
      deps:
        - outputs/${key}/eval_scenes
        - outputs/${key}/inputs/track
        - outputs/${key}/inputs/train
        - outputs/${key}/model
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/experiments/data_settings.py
        - src/grae3dmot/experiments/folders.py
        - src/grae3dmot/experiments/own_code.py
        - src/grae3dmot/experiments/params.py
        - src/grae3dmot/experiments/sections.py
        - src/grae3dmot/experiments/stages/track.py
        - src/grae3dmot/formats
        - src/grae3dmot/jobs
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
        - src/grae3dmot/weights
      params:
        - preset
        - listed_for
        - compute
        - track
      outs:
        - outputs/${key}/tracks

  evaluate:
    foreach: ${data}
    do:
      cmd: grae stage evaluate ${key}
      deps:
        - ${item.root}
        - outputs/${key}/inputs
        - outputs/${key}/model
        - outputs/${key}/tracks
        - src/grae3dmot/cli/stages.py
        - src/grae3dmot/core
        - src/grae3dmot/evaluation
        - src/grae3dmot/experiments
        - src/grae3dmot/formats
        - src/grae3dmot/models
        - src/grae3dmot/tracking
        - src/grae3dmot/training
        - src/grae3dmot/viewer
      params:
        - preset
        - listed_for
        - data.${key}
        - extract
        - track
        - evaluate
      outs:
        - outputs/${key}/results.json
      metrics:
        - outputs/${key}/metrics.json:
            cache: false
      plots:
        - outputs/${key}/curves.csv:
            cache: false
            template: .dvc/plots/curves.json
            title: ${key}
