site_name: polyproj
site_description: Structured prediction with projection oracles, on polytopes that you declare
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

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
  - index.md
  - Start: [tutorial.md, method.md, choosing.md]
  - Sets: [declaring.md, logic.md, sets.md, prototyping.md, per-example.md, labelled-data.md, extending.md, files.md]
  - Oracles: [projection.md, decoding.md, outputs.md, inspecting.md, plotting.md, command-line.md]
  - Learning: [losses.md, training.md, estimators.md, any-model.md, costs.md, frameworks.md, dask.md]
  - Results: [paper.md, benchmarks.md, data.md]
  - Reference: [limits.md, api.md, architecture.md]
