// What `load` reads: a safetensors file, or tensors in memory.
#pragma once

#include <fluxnn/internal/safetensors.hpp>

namespace fluxnn::detail {

class Source {
public:
    struct Entry {
        Shape shape;
        std::optional<DType> dtype;  ///< absent if no tensor can hold it
        std::string type_name;       ///< for a message
    };

    explicit Source(std::string_view word) : kind(word) {}
    virtual ~Source() = default;

    /// An entry that has a `dtype`, in new row-major memory on the host.
    virtual Tensor read(const std::string& name) const = 0;

    /// Fails if it is damaged.
    virtual void verify() const {}

    template <class... Parts>
    void fail(const Parts&... cause) const {
        throw_error(text(cause...));
    }

    std::string_view kind;  ///< what a message calls it
    std::map<std::string, Entry> entries;
    Metadata metadata;

private:
    virtual void throw_error(const std::string& cause) const = 0;
};

class FileSource final : public Source {
public:
    /// From a path, or from bytes that outlive this object.
    template <class Place>
    explicit FileSource(const Place& place) : Source("file"), input_(place) {
        read_header();
    }

    Tensor read(const std::string& name) const override;
    void verify() const override { verify_checksum(input_, header_); }

private:
    void read_header();
    void throw_error(const std::string& cause) const override { input_.fail(cause); }

    Input input_;
    SafetensorsHeader header_;
};

class MapSource final : public Source {
public:
    /// The map must outlive this object.
    explicit MapSource(const TensorMap& tensors);

    Tensor read(const std::string& name) const override;

private:
    void throw_error(const std::string& cause) const override { throw ArgumentError("load, of a TensorMap", cause); }

    const TensorMap& tensors_;
};

}  // namespace fluxnn::detail
