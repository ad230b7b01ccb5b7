# What jobs with engine=minkowski run in under --sdm conda, on Linux; the script beside it then
# builds the engine. It also has the compiler and the OpenBLAS that `make minkowski` needs:
#
#     conda env create --file envs/minkowski.yaml
#     conda activate reconbench-minkowski
#     make minkowski
name: reconbench-minkowski
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.11
  - filelock>=3.13
  - h5py>=3.11
  - huggingface_hub>=0.34
  - jinja2>=3.1.2
  - mapbox_earcut>=1.0.2
  - matplotlib-base>=3.8.4
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2.2
  - pillow>=10.3
  - platformdirs>=4
  - plotly>=6
  - pydantic>=2.11
  - pyyaml>=6
  - requests>=2.31
  - safetensors>=0.4
  - scikit-image>=0.24
  - scipy>=1.13
  - trimesh>=4.6
  - make
  - ninja
  - gxx_linux-64=12  # which also points the compiler at this environment's OpenBLAS
  - openblas
  - pip
  - pip:
      - DracoPy>=2.0
      - e57>=0.2.3
      - fast-simplification>=0.1.11
      - laspy>=2.5.4
      - lazrs>=0.6
      - python-neo-lzf>=0.3.5
