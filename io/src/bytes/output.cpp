#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

void append_little_endian(std::string& bytes, std::uint64_t value, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
        bytes += static_cast<char>(value >> (8 * i));
    }
}

HostBytes::HostBytes(std::string_view caller, const Tensor& x) {
    check_readable(caller, x);
    values_ = dense(x.device() == Device::cpu() ? x : copy_to_device(x, Device::cpu()));
}

std::string_view HostBytes::view() const { return {elements<char>(values_), byte_count(values_)}; }

}  // namespace fluxnn::detail
