"""Builds fluxnn from this checkout, against the system's libraries."""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.errors import ConanException
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy
from conan.tools.system.package_manager import Apt

SOURCE_FOLDERS = "autodiff backends cmake command framework inference io layers mpi onnx runtime training".split()

# Each part is an option here and FLUXNN_<PART> in CMake. These are the Debian packages that build it.
PARTS = {
    "audio": ["libsndfile1-dev"],
    "command": ["libcli11-dev"],
    "generated_code": ["libxbyak-dev"],
    "images": ["libpng-dev", "libjpeg-dev", "libexif-dev"],
    "linalg": ["libxtensor-blas-dev"],
    "mpi": ["libopenmpi-dev"],
    "onnx": ["libonnx-dev", "libprotobuf-dev"],
    "runtime": [],
    "zip": ["zlib1g-dev", "libzip-dev"],
}
ONLY_ON_REQUEST = ("mpi", "onnx")


class Fluxnn(ConanFile):
    name = "fluxnn"
    description = "Flux's layer API as a small C++20 framework"
    license = "MIT"
    topics = ("neural-networks", "deep-learning", "automatic-differentiation")
    package_type = "library"
    settings: Any = "os", "arch", "compiler", "build_type"
    # There is no fPIC, because the code is always position-independent.
    options: Any = {name: [True, False] for name in ("shared", "light", *PARTS)}
    default_options = {"shared": False, "light": False}

    def set_version(self) -> None:
        text = (Path(self.recipe_folder).parents[1] / "CMakeLists.txt").read_text(encoding="utf-8")
        match = re.search(r"^project\(fluxnn VERSION ([\d.]+)", text, re.MULTILINE)
        if not match:
            raise ConanException("CMakeLists.txt has no line 'project(fluxnn VERSION ...'")
        self.version = match[1]

    def export_sources(self) -> None:
        for pattern in ("CMakeLists.txt", "LICENSE", *(f"{folder}/*" for folder in SOURCE_FOLDERS)):
            copy(self, pattern, Path(self.recipe_folder).parents[1], self.export_sources_folder, excludes="build")

    def config_options(self) -> None:
        if self.settings.arch != "x86_64":
            self.options.rm_safe("generated_code")

    def configure(self) -> None:
        # No part is left to CMake's AUTO, or one package ID would stand for whatever happened to be installed.
        for part in PARTS:
            option = self.options.get_safe(part)
            if option is not None and option.value is None:
                setattr(self.options, part, not self.options.light and part not in ONLY_ON_REQUEST)

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def system_requirements(self) -> None:
        packages = [package for part in PARTS if self._has(part) for package in PARTS[part]]
        Apt(self).install(["libhwy-dev", "nlohmann-json3-dev", *packages], update=True)

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        for part in (*PARTS, "light", "cuda", "build_tests", "build_examples", "build_benchmarks"):
            toolchain.cache_variables[f"FLUXNN_{part.upper()}"] = self._has(part)
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder) / "licenses")

    def package_info(self) -> None:
        # fluxnn's own CMake package knows its components, and what a static library leaves for the user's link.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["lib/cmake/fluxnn"]
        self.cpp_info.libs = ["fluxnn"]

    def _has(self, option: str) -> bool:
        return bool(self.options.get_safe(option))
