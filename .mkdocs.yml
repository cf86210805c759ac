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
  - Tutorial: index.md
  - From a raw table to a fit: workflow.md
  - Scoring:
      - results.md
      - examples.md
      - traces.md
      - priors.md
      - regressions.md
      - custom-priors.md
  - One graph:
      - checking.md
      - fitting.md
      - effects.md
      - covariates.md
      - instruments.md
      - sensitivity.md
  - Searching:
      - discovery.md
      - knowledge.md
      - posterior.md
  - Tools:
      - designs.md
      - formats.md
      - command-line.md
      - saving.md
      - dask.md
  - Evidence:
      - method.md
      - limits.md
      - benchmarks/scoring.md
      - benchmarks/verdicts.md
      - benchmarks/checks.md
      - benchmarks/designs.md
      - benchmarks/fits.md
      - benchmarks/priors.md
      - benchmarks/effects.md
      - benchmarks/covariates.md
      - benchmarks/sensitivity.md
      - benchmarks/discovery.md
      - benchmarks/posterior.md
      - paper.md
  - Reference:
      - glossary.md
      - api.md
      - architecture.md
      - changelog.md
