# scripts/build-docs.sh builds this site. hooks.py gives each page the path that it has in the checkout.
site_name: fluxnn
docs_dir: ../../docs
site_dir: ../../build/site
hooks: [hooks.py]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

plugins:
  - offline
  - search:
      separator: '[\s\-,:.()\[\]{}<>"/=;]+'
extra:
  polyfills: [scripts/site/iframe-worker.js]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # the anchors that GitHub gives

nav:
  - Overview: README.md
  - Reference: reference/index.html
  - First steps:
      - docs/install.md
      - docs/platforms.md
      - docs/tutorial.md
      - docs/coming-from.md
  - Models:
      - docs/tensors.md
      - docs/layers.md
      - docs/padding.md
      - docs/custom-layers.md
      - docs/linear-algebra.md
      - docs/finding-faults.md
  - Training:
      - docs/training.md
      - docs/schedules.md
      - docs/metrics.md
      - docs/lbfgs.md
  - Data:
      - docs/batches.md
      - docs/weights-and-data.md
      - docs/vision.md
      - docs/audio.md
  - Inference:
      - docs/embedding.md
      - docs/saved-models.md
      - docs/onnx.md
  - Speed:
      - docs/gpu.md
      - docs/performance.md
  - The project:
      - NEWS.md
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/testing.md
      - docs/gpu-testing.md
