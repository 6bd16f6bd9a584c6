# Builds the shared library, the runtime and the command from this checkout, with conda-forge's libraries.
context:
  # build.sh fails unless CMakeLists.txt has the same.
  version: "0.3.0"

package:
  name: fluxnn
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  skip: win
  script: build.sh

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
  host:
    - cli11
    - libexif
    - libhwy
    - libiconv
    - libjpeg-turbo
    - libpng
    - libsndfile
    - libzip
    - nlohmann_json
    - xtensor 0.27.*
    - xtensor-blas
    - zlib
    - if: x86_64
      then: xbyak
    - if: osx
      then: fast_float
  run:
    # It is loaded when a program first needs it.
    - liblapack
  run_exports:
    # As the library's SOVERSION.
    - ${{ pin_subpackage('fluxnn', upper_bound='x.x') }}

tests:
  # The program fails unless its model learns.
  - script:
      - cmake -S tests/install -B app -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="$PREFIX"
      - cmake --build app
      - app/app
      - test "$(fluxnn --version)" = "${{ version }}"
    files:
      source:
        - tests/install/
    requirements:
      run:
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake >=3.25
        - ninja
  - package_contents:
      include:
        - fluxnn/fluxnn.hpp
      lib:
        - fluxnn
        - fluxnn_runtime

about:
  summary: Flux's layer API as a small C++20 framework
  description: Layers, automatic differentiation, optimisers and data loading for neural networks.
  license: MIT
  license_file: LICENSE
