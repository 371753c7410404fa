name: curling-mathprobe
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # The packages come through pip, since conda-forge's litellm is too old for decision models.
  - pip:
      - --constraint constraints.txt
      - --editable .
