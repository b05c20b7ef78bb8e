site_name: streammetrics
site_dir: build/site
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  __pycache__
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_", "^__getitem__$"]
nav:
  - index.md
  - Guide:
      - guide/data.md
      - guide/scoring.md
      - guide/training.md
      - guide/distributed.md
      - guide/thresholds.md
      - guide/gate.md
      - guide/finding.md
      - guide/monitoring.md
      - migrating.md
  - Reference:
      - reference/readouts.md
      - reference/accumulators.md
      - reference/accuracy.md
      - reference/commands.md
      - reference/tables.md
      - reference/verdicts.md
      - reference/report.md
      - reference/frameworks.md
      - reference/monitoring.md
      - reference/serving.md
      - reference/prometheus.md
      - reference/shards.md
      - reference/benchmarks.md
      - reference/api.md
  - Project:
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
