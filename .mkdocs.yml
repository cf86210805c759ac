site_name: admg2pymc
theme: readthedocs
use_directory_urls: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: true }
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial:
      - index.md
      - workflow.md
      - covariates.md
      - instruments.md
  - How-to:
      - results.md
      - checking.md
      - fitting.md
      - effects.md
      - sensitivity.md
      - designs.md
      - priors.md
      - custom-priors.md
      - discovery.md
      - posterior.md
  - Method:
      - method.md
      - paper.md
      - benchmarks/scoring.md
      - benchmarks/checks.md
      - benchmarks/effects.md
      - benchmarks/discovery.md
      - benchmarks/posterior.md
  - Reference:
      - formats.md
      - command-line.md
      - limits.md
      - api.md
      - architecture.md
      - changelog.md
