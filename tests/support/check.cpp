#include "support/check.hpp"

#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iomanip>

namespace test {

using namespace fluxnn;

namespace {

template <class... Parts>
Outcome failure(const Parts&... parts) {
    Outcome outcome(false);
    outcome.message() << detail::text(std::setprecision(12), parts...);
    return outcome;
}

bool is_near(double actual, double expected, double tolerance) {
    if (!std::isfinite(expected)) {
        return actual == expected || (std::isnan(actual) && std::isnan(expected));
    }
    return std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
}

}  // namespace

TensorOptions on_device(DType dtype) { return {.dtype = dtype, .device = device()}; }

Tensor values(const Shape& shape, const std::vector<double>& list, DType dtype) {
    return detail::copy_to_device(detail::copy_of(tensor<double>(shape, list), dtype, Layout::channels_first),
                                  device());
}

Outcome holds(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
    const std::vector<double> found = actual.to_vector<double>();
    if (found.size() != expected.size()) {
        return failure("expected ", expected.size(), " elements, got ", actual);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
        if (!is_near(found[i], expected[i], tolerance)) {
            return failure("element ", i, " of shape ", actual.shape(), " is ", found[i], ", not ", expected[i]);
        }
    }
    return true;
}

Outcome close(const Tensor& actual, const Tensor& expected, double tolerance) {
    if (actual.shape() != expected.shape()) {
        return failure("the shape is ", actual.shape(), ", not ", expected.shape());
    }
    return holds(actual, expected.to_vector<double>(), tolerance);
}

Outcome mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos ? Outcome(true) : failure('"', text, "\" lacks \"", part, '"');
}

std::filesystem::path data_file(std::string_view name) { return std::filesystem::path("data") / name; }

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / ("fluxnn-test-" + fluxnn::detail::os::unique_suffix())) {
    BOOST_REQUIRE(create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << bytes;
    return file;
}

}  // namespace test
