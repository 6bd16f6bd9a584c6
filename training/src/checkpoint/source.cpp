#include "checkpoint/source.hpp"

#include <fluxnn/internal/tensors.hpp>

namespace fluxnn::detail {

void FileSource::read_header() {
    header_ = read_safetensors_header(input_);
    metadata = header_.metadata;
    for (const auto& [name, entry] : header_.entries) {
        entries.emplace(name, entry.type ? Entry{entry.shape, natural_dtype(*entry.type), entry.dtype}
                                         : Entry{entry.shape, std::nullopt, quote(entry.dtype)});
    }
}

Tensor FileSource::read(const std::string& name) const {
    return read_entry(input_, header_.entries.at(name), *entries.at(name).dtype);
}

MapSource::MapSource(const TensorMap& tensors) : Source("map"), tensors_(tensors) {
    for (const auto& [name, value] : tensors) {
        if (value.is_none()) {
            throw ArgumentError("load",
                                text("the map's ", quote(name, 1000),
                                     " is none. Reading a name that is not there with [] makes such an entry."));
        }
        if (value.device() == Device::shape_only()) {
            throw DeviceError("load", text("the map's ", quote(name, 1000), " has a shape but no values"));
        }
        entries.emplace(name, Entry{value.shape(), value.dtype(), text(value.dtype())});
    }
}

/// Always a copy, because the map may hold the very tensors that are about to be overwritten.
Tensor MapSource::read(const std::string& name) const {
    return dense(copy_to_device(tensors_.at(name), Device::cpu()));
}

}  // namespace fluxnn::detail
