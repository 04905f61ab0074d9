site_name: napari-coseg
site_description: Find what two scans share and what only one has, in napari
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
nav:
  - Start: index.md
  - Tutorials:
      - A lesion in one scan: tutorials/lesion.md
      - One slice of a head: tutorials/slice.md
      - Follow-up: tutorials/follow-up.md
      - Paint once: tutorials/paint-once.md
      - A cohort: tutorials/cohort.md
      - A group with no control: tutorials/group.md
      - A BIDS study: tutorials/study.md
  - Reference:
      - Limits: limits.md
      - Running in napari: widget.md
      - Reviewing: review.md
      - Differences: differences.md
      - Groups: groups.md
      - Lone slices: slices.md
      - Change: change.md
      - Objects: object.md
      - Masks: masks.md
      - Classes, denoising, disparity: multilabel.md
      - Files in: files.md
      - Results: results.md
      - From and to other tools: other-tools.md
      - Cohorts: cohorts.md
      - Studies: studies.md
      - Scripts and the command: scripting.md
      - Python names: api.md
  - Method and figures:
      - The method: method.md
      - The paper's methods: paper.md
      - Differences: figures/differences.md
      - Pictures and groups: figures/pictures.md
      - Lone slices: figures/slices.md
      - Change: figures/change.md
      - Objects: figures/object.md
      - Masks: figures/masks.md
      - Multi-label tools: figures/multilabel.md
      - Result files: figures/results.md
      - Resuming and clusters: figures/cohorts.md
      - Speed: speed.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
