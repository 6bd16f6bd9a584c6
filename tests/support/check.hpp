// What every suite uses: the device under test, and checks on tensors and errors.
#pragma once

#include <fluxnn/creation.hpp>

#include <boost/test/unit_test.hpp>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>

namespace test {

using Outcome = boost::test_tools::assertion_result;

/// The CPU, or a GPU under FLUXNN_TEST_DEVICE=cuda.
fluxnn::Device device();

/// Options for a tensor on the device under test.
fluxnn::TensorOptions on_device(fluxnn::DType dtype = fluxnn::DType::float32);

/// A tensor on the device under test, from values in row-major order.
fluxnn::Tensor values(const fluxnn::Shape& shape, const std::vector<double>& list,
                      fluxnn::DType dtype = fluxnn::DType::float32);

/// Whether every element is within tolerance * (1 + |expected|). Infinities and NaN must match exactly.
Outcome holds(const fluxnn::Tensor& actual, const std::vector<double>& expected, double tolerance = 1e-6);
/// The same, and the shapes are equal.
Outcome close(const fluxnn::Tensor& actual, const fluxnn::Tensor& expected, double tolerance = 1e-6);

Outcome mentions(std::string_view text, std::string_view part);

/// Whether `call` throws an Expected whose message has `part` in it. It waits for the device, which reports late.
template <class Expected>
Outcome throws(const std::function<void()>& call, std::string_view part = "") {
    try {
        call();
        fluxnn::synchronize(device());
    } catch (const Expected& error) {
        return mentions(error.what(), part);
    }
    Outcome outcome(false);
    outcome.message() << "nothing was thrown";
    return outcome;
}

/// A file of tests/data. Tests run in the tests folder.
std::filesystem::path data_file(std::string_view name);

/// A new, empty folder that goes with this object.
class TemporaryFolder {
public:
    TemporaryFolder();
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    const std::filesystem::path& path() const { return path_; }
    /// Makes a file, and any folders above it, and returns its path.
    std::filesystem::path write(std::string_view name, std::string_view bytes) const;

private:
    std::filesystem::path path_;
};

}  // namespace test
