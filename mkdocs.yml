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
exclude_docs: /hooks.py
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
  - Start:
      - index.md
      - tutorial.md
      - glossary.md
      - migrating.md
  - Metrics:
      - metrics.md
      - accuracy.md
      - report.md
  - Training and jobs:
      - training.md
      - recipes.md
      - distributed.md
  - Tables:
      - tables.md
      - files.md
      - gate.md
      - finding.md
      - cli.md
  - Live traffic:
      - monitoring.md
      - snapshots.md
      - follow.md
      - alerts.md
  - Reference:
      - api.md
      - shards.md
      - benchmarks.md
      - architecture.md
      - CHANGELOG.md
      - CONTRIBUTING.md
