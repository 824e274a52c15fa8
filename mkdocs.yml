site_name: rimmkit
site_description: Kernel-integrity checks, measured from System Management Mode
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - admonition
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Getting started:
      - index.md
      - guides/install.md
      - guides/dumps.md
      - guides/tutorial.md
      - guides/lab.md
      - guides/editors.md
  - Author and share packs:
      - guides/testing.md
      - guides/rules.md
      - guides/kernels.md
      - guides/publishing.md
      - guides/consuming.md
      - guides/running-a-registry.md
      - guides/recovery.md
  - Extend the firmware:
      - guides/primitives.md
      - guides/references.md
      - guides/porting.md
  - Operate:
      - guides/quiet.md
      - guides/operations.md
      - guides/kernel-updates.md
      - guides/in-band.md
      - guides/baselines.md
      - guides/machines.md
      - guides/files.md
      - guides/case-study.md
      - guides/dump-study.md
  - How it works:
      - architecture.md
      - threat-model.md
      - fuzzing.md
      - kernel-code.md
      - performance.md
      - impact.md
      - fleet.md
      - prior-work.md
  - Reference:
      - reference/language.md
      - reference/walks.md
      - reference/elements.md
      - Primitives: reference/primitives.md
      - reference/catalogue.md
      - reference/supported-kernels.md
      - reference/diagnostics.md
      - reference/cli.md
      - reference/scan.md
      - reference/findings.md
      - reference/reports.md
      - reference/eval.md
      - reference/site.md
      - reference/errors.md
      - reference/config.md
      - reference/daemon-api.md
      - reference/simulator.md
      - reference/registry.md
      - reference/plugin-sdk.md
      - reference/compile-steps.md
      - reference/scripting.md
      - reference/python-api.md
      - reference/firmware.md
      - reference/hcm.md
      - reference/wire.md
      - reference/bundle.md
      - reference/oracle.md
      - reference/formats.md
