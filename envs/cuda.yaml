# What jobs with a GPU run in under --sdm conda.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - filelock>=3.13
  - h5py>=3.11
  - huggingface_hub>=0.34
  - mapbox_earcut>=1.0.2
  - matplotlib-base>=3.8.4
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2.2
  - pillow>=10.3
  - platformdirs>=4
  - pydantic>=2.11
  - pyyaml>=6
  - requests>=2.31
  - safetensors>=0.4
  - scikit-image>=0.24
  - scipy>=1.13
  - trimesh>=4.6
  - pip
  - pip:
      # It brings its own CUDA. conda's build resolves only on a host that has a GPU's driver.
      - torch>=2.11
