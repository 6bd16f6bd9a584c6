# The compiler and libraries that build all of fluxnn but its CUDA back end, from conda-forge.
name: fluxnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14
  - cmake>=3.25
  - ninja
  - xtensor=0.27
  - xtensor-blas
  - liblapack
  - libhwy
  - xbyak
  - zlib
  - libzip
  - libpng
  - libjpeg-turbo
  - libexif
  - libsndfile
  - nlohmann_json
  - cli11
  - libboost-devel
  - libonnx
  - libprotobuf
  - openmpi
