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
  - Your evaluation:
      - Which model is best?: quickstart.md
      - Is the new checkpoint better?: comparing.md
      - Can I run fewer questions?: few-items.md
      - Can my harness stop early?: harness.md
      - How do I add to a leaderboard?: updating.md
      - How do I make one index of many benchmarks?: benchmark-index.md
      - How long a task can an agent do?: horizons.md
      - Which questions are broken or leaked?: audit.md
      - What makes a question hard?: covariates.md
      - What do I send my team?: report.md
  - Your data:
      - How do I load my results?: data.md
      - Can it read my tool's logs?: logs.md
      - What if scores are not right or wrong?: lego.md
      - How do I rank from votes or rewards?: dualeval.md
      - What if my tables are many or huge?: scale.md
      - How do I move from py-irt or mirt?: coming-from.md
  - The fit:
      - Which statistical model should I fit?: choosing.md
      - Can a network use my embeddings?: psn.md
      - Can I trust the fit?: checking.md
      - How does it work?: methods.md
      - How fast and how accurate is it?: performance.md
      - Do the papers' claims hold?: papers.md
  - Reference: [api.md, conventions.md, saved-fits.md, architecture.md]
