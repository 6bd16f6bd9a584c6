# The compiler and libraries that build fluxnn and its tests, from conda-forge. It has no stb: see docs/install.md.
name: fluxnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - xtensor=0.27
  - xtensor-blas
  - openblas=*=openmp*
  - libhwy
  - zlib
  - nlohmann_json
  - cli11
  - libboost-devel
