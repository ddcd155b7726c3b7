site_name: jirt
site_description: Bayesian item response theory for language model evaluation
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
watch: [jirt]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - Start: [quickstart.md, data.md, logs.md, report.md, updating.md, choosing.md, coming-from.md]
  - Questions: [comparing.md, few-items.md, harness.md, horizons.md, audit.md, checking.md]
  - Models: [covariates.md, lego.md, benchmark-index.md, dualeval.md, psn.md]
  - Reference: [api.md, conventions.md, scale.md, saved-fits.md]
  - Evidence: [methods.md, performance.md, papers.md]
  - architecture.md
