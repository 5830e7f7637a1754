site_name: skstockout
theme: readthedocs
nav:
  - Getting started: index.md
  - Tables: tables.md
  - From receipts to daily demand: intraday.md
  - Choosing a strategy: strategies.md
  - The model: model.md
  - Availability: availability.md
  - Forecasting: forecasting.md
  - Running every night: nightly.md
  - Scale: scale.md
  - Spark: spark.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
  - Architecture: architecture.md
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
            force_inspection: true  # the estimators share part of their docstrings at import
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
