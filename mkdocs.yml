site_name: grae3dmot
strict: true
use_directory_urls: false  # so that pages open from disk
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/manual.py]

theme:
  name: mkdocs
  highlightjs: false  # it would come from another host
  color_mode: auto
  user_color_mode_toggle: true
  navigation_depth: 3
extra_css: [site.css]
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true, pygments_style: github-dark}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/own-data.md
      - guides/real-time.md
      - guides/ros.md
      - guides/sensors.md
      - guides/datasets.md
      - guides/delay.md
      - guides/offline.md
      - guides/labelling.md
      - guides/many-drives.md
      - guides/diagnosis.md
      - guides/tuning.md
      - guides/experiments.md
      - guides/files-from-python.md
      - guides/extending.md
      - guides/add-a-format.md
  - Reference:
      - Commands: reference/commands.md
      - Settings: reference/settings.md
      - Python: reference/python.md
      - reference/formats.md
      - reference/tables.md
      - reference/bags.md
      - reference/labelling-formats.md
      - reference/review.md
      - reference/player.md
      - reference/outputs.md
      - reference/stored-files.md
      - reference/metrics.md
      - reference/model-card.md
      - reference/licences.md
      - reference/glossary.md
  - Explanation:
      - explanation/method.md
      - explanation/output.md
      - explanation/papers.md
  - results.md
  - Contributing:
      - contributing/architecture.md
      - contributing/development.md
