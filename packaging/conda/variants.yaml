# The toolchain, which rattler-build reads along with the recipe.
cxx_compiler:
  - if: osx
    then: clangxx
    else: gxx
cxx_compiler_version:
  - if: osx
    then: "19"
    else: "14"
c_stdlib:
  - if: osx
    then: macosx_deployment_target
    else: sysroot
c_stdlib_version:
  - if: osx
    then: "12.0"
    else: "2.28"
