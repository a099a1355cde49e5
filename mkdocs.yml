site_name: genmatch
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
use_directory_urls: false  # so that the site opens from a folder
exclude_docs: |
  /site/*
  !/site/tables.css
hooks: [docs/site/hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # which the theme would fetch from another site
extra_css: [site/tables.css]

markdown_extensions:
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Forwarded options are in the signature only at run time.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: public
            inherited_members: [weights, dropped, n_lost, table_one, plot_balance]
            preload_modules: [genmatch_core]
            show_source: false
            show_root_toc_entry: false
            separate_signature: true
            show_signature_annotations: true

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - tutorial-panel.md
      - choose.md
  - A study:
      - prepare.md
      - files.md
      - match.md
      - check.md
      - frontier.md
      - refine.md
      - estimate.md
      - report.md
  - Further:
      - outcomes.md
      - over-time.md
      - Large data: large.md
      - arms.md
      - frontier-designs.md
      - compare.md
      - fitness.md
      - from-r.md
  - Evidence:
      - methods.md
      - accuracy.md
      - performance.md
      - replication.md
  - Reference:
      - api.md
      - reference/genmatch.md
      - reference/frontier.md
      - reference/compare.md
      - reference/fitness.md
      - CHANGELOG.md
      - contributing.md
