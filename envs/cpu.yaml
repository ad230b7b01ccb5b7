# What jobs without a GPU run in under --sdm conda. They need neither Snakemake nor MLflow.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu>=2.11
  - filelock>=3.13
  - h5py>=3.11
  - huggingface_hub>=0.34
  - jinja2>=3.1
  - mapbox_earcut>=1.0.2
  - matplotlib-base>=3.8.4
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2.2
  - pillow>=10.3
  - platformdirs>=4
  - plotly>=6
  - pydantic>=2.7
  - pyyaml>=6
  - requests>=2.31
  - safetensors>=0.4
  - scikit-image>=0.24
  - scipy>=1.13
  - trimesh>=4.6
  - pip
  - pip:
      - DracoPy>=2.0
      - fast-simplification>=0.1.11
