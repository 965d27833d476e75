site_name: polyproj
site_description: Structured prediction with projection oracles, on polytopes that you declare
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections, navigation.tabs]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorial: [tutorial.md, method.md, choosing.md]
  - Guides:
      - Describe outputs:
          - declaring.md
          - logic.md
          - patterns.md
          - per-example.md
          - prototyping.md
          - extending.md
          - labelled-data.md
      - Project and predict: [projection.md, decoding.md, outputs.md, inspecting.md]
      - Train: [training.md, estimators.md, losses.md, frameworks.md, dask.md]
      - Tasks: [recipes.md, tagging.md, dynamic-programs.md, parts.md, hierarchies.md]
  - Gallery:
      - Labels: gallery/labels.md
      - Sequences and trees: gallery/sequences.md
      - Decisions and forecasts: gallery/decisions.md
      - Losses: gallery/losses.md
  - Benchmarks: [benchmarks.md, quality.md, paper.md, data.md]
  - Reference:
      - sets.md
      - solvers.md
      - limits.md
      - formats.md
      - command-line.md
      - api.md
      - architecture.md
