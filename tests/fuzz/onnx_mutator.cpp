// Changed bytes seldom leave a file that parses, so half of the changes to an ONNX model are made to its fields.
#include <onnx/onnx_pb.h>

#include <array>
#include <limits>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

namespace proto = ::ONNX_NAMESPACE;

class Mutator {
public:
    explicit Mutator(unsigned seed) : random_(seed) {}

    void change(proto::ModelProto& model) {
        proto::GraphProto& graph = *model.mutable_graph();
        proto::NodeProto& node = any(graph.mutable_node());
        proto::ValueInfoProto& input = any(graph.mutable_input());
        auto& type = *input.mutable_type()->mutable_tensor_type();
        switch (below(9)) {
            case 0: any(model.mutable_opset_import()).set_version(7 + below(18)); break;
            case 1: type.set_elem_type(1 + below(13)); break;
            case 2: any(type.mutable_shape()->mutable_dim()).set_dim_value(integer()); break;
            case 3: resize(type.mutable_shape()->mutable_dim()); break;
            case 4: any(node.mutable_input()) = below(3) == 0 ? "" : input.name(); break;
            case 5: resize(below(2) == 0 ? node.mutable_input() : node.mutable_output()); break;
            case 6: fix(input, graph); break;
            default: change(any(node.mutable_attribute()));
        }
    }

private:
    int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

    std::int64_t integer() {
        using Limits = std::numeric_limits<std::int64_t>;
        constexpr std::array<std::int64_t, 6> ends{Limits::min(), Limits::max(), 1LL << 31,
                                                   -(1LL << 40),  1LL << 62,     999};
        return below(5) == 0 ? ends.at(below(ends.size())) : below(8) - 2;
    }

    float real() {
        using Limits = std::numeric_limits<float>;
        constexpr std::array ends{Limits::infinity(), Limits::quiet_NaN(), Limits::lowest(), 1e-30F, 1e10F};
        return below(4) == 0 ? ends.at(below(ends.size())) : static_cast<float>(below(10) - 2) / 2;
    }

    template <class Item>
    Item& any(google::protobuf::RepeatedPtrField<Item>* list) {
        return list->empty() ? *list->Add() : *list->Mutable(below(list->size()));
    }

    template <class List>
    void resize(List* list) {
        if (list->empty() || below(2) == 0) {
            list->Add();
        } else {
            list->RemoveLast();
        }
    }

    void change(proto::AttributeProto& attribute) {
        if (attribute.has_i()) {
            attribute.set_i(integer());
        } else if (attribute.has_f()) {
            attribute.set_f(real());
        } else if (attribute.ints_size() > 0 && below(4) > 0) {
            attribute.set_ints(below(attribute.ints_size()), integer());
        } else {
            attribute.add_ints(integer());
        }
    }

    /// Makes a short input a constant, so that the host can read it as a shape or an axis.
    void fix(const proto::ValueInfoProto& input, proto::GraphProto& graph) {
        const auto& type = input.type().tensor_type();
        const std::int64_t count = type.shape().dim_size() == 0 ? 1 : type.shape().dim(0).dim_value();
        if (type.shape().dim_size() > 1 || count > 16) {
            return;
        }
        proto::TensorProto tensor;
        tensor.set_name(input.name());
        tensor.set_data_type(type.elem_type());
        if (type.shape().dim_size() == 1) {
            tensor.add_dims(count);
        }
        for (std::int64_t i = 0; i < count; ++i) {
            type.elem_type() == proto::TensorProto::FLOAT ? tensor.add_float_data(real())
                                                          : tensor.add_int64_data(integer());
        }
        for (proto::TensorProto& old : *graph.mutable_initializer()) {
            if (old.name() == input.name()) {
                old = tensor;
                return;
            }
        }
        *graph.add_initializer() = tensor;
    }

    std::mt19937 random_;
};

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    proto::ModelProto model;
    if (seed % 2 == 0 && model.ParseFromArray(data, static_cast<int>(size)) && model.graph().node_size() > 0) {
        Mutator(seed).change(model);
        if (model.SerializeToArray(data, static_cast<int>(most))) {
            return model.ByteSizeLong();
        }
    }
    return LLVMFuzzerMutate(data, size, most);
}
