// Attention over short sequences, with the heads read where they lie. A group of lanes takes each query. The gradient
// works the scores out again, so they take memory only while a kernel runs.
#include "cuda/kernels/rows.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

struct Head {
    Index sample;
    Index number;
};

/// A tensor (N, heads, rows, columns), or one that broadcasts to that shape. It may be none.
template <class T>
class Heads {
public:
    Heads(const Tensor& x, const Shape& shape) : values_(elements<T>(x)) {
        if (!x.is_none()) {
            std::ranges::copy(broadcast_strides(x, shape), steps_.begin());
        }
    }
    explicit Heads(const Tensor& x) : Heads(x, x.is_none() ? Shape() : x.shape()) {}

    FLUXNN_SHARED bool is_given() const { return values_ != nullptr; }
    FLUXNN_SHARED T& operator()(const Head& head, Index row, Index column) const {
        return values_[head.sample * steps_[0] + head.number * steps_[1] + row * steps_[2] + column * steps_[3]];
    }

private:
    T* values_;
    std::array<Index, 4> steps_{};
};

/// The forward pass, or if `dy` is given, the gradients of the logits and the queries.
template <class T>
struct ByQueries {
    Heads<T> queries, keys, values, bias;
    Heads<std::uint8_t> mask;
    Heads<float> uniforms;
    Heads<T> dy;
    Heads<T> scores;    ///< left with the probabilities after dropout
    Heads<T> d_logits;  ///< times the scale
    Heads<T> result;    ///< y, or the gradient of the queries
    Divisor heads, blocks_in_a_head;
    Index query_count, key_count, features, value_features;
    Index reach;  ///< query i sees the keys before i + reach
    T scale, gain;
    float dropout;
    Lanes lanes;

    struct Row {
        Head head;
        Index query;
        Index seen;  ///< how many keys
        bool exists;
    };

    FLUXNN_KERNEL Row row_of(const ThreadBlock& block, int thread) const {
        Index rest = block.number();
        const Index query = blocks_in_a_head.peel(rest) * lanes.groups() + lanes.group_of(thread);
        const Index head = heads.peel(rest);
        const bool exists = query < query_count;
        return {{rest, head}, query, exists ? std::min(query + reach, key_count) : 0, exists};
    }

    /// Calls `body(row, key)` on a thread's share of the keys that its query sees.
    template <class Body>
    FLUXNN_KERNEL void for_each_key(const ThreadBlock& block, int thread, const Body& body) const {
        const Row row = row_of(block, thread);
        block.stride(lanes.lane_of(thread), row.seen, lanes.count(), [&](Index key) { body(row, key); });
    }

    FLUXNN_KERNEL static T dot(const ThreadBlock& block, const T* a, const T* b, Index count) {
        T total = 0;
        block.stride(0, count, 1, [&](Index i) { total = std::fma(a[i], b[i], total); });
        return total;
    }

    FLUXNN_KERNEL T logit(const ThreadBlock& block, const Row& row, Index key) const {
        if (mask.is_given() && mask(row.head, row.query, key) == 0) {
            return -std::numeric_limits<T>::infinity();
        }
        const T product = dot(block, &queries(row.head, row.query, 0), &keys(row.head, key, 0), features) * scale;
        return bias.is_given() ? product + bias(row.head, row.query, key) : product;
    }

    FLUXNN_KERNEL T dropped(const Row& row, Index key, T value) const {
        return !uniforms.is_given() ? value : uniforms(row.head, row.query, key) >= dropout ? value * gain : T(0);
    }

    /// A phase: result = weights (queries, keys) x rows (keys, columns)
    FLUXNN_KERNEL void mix(const ThreadBlock& block, const Heads<T>& weights, const Heads<T>& rows,
                           Index columns) const {
        block.each([&](int thread) {
            const Row row = row_of(block, thread);
            for (Index column = lanes.lane_of(thread); row.exists && column < columns; column += lanes.count()) {
                T total = 0;
                block.stride(0, row.seen, 1, [&](Index key) {
                    total = std::fma(weights(row.head, row.query, key), rows(row.head, key, column), total);
                });
                result(row.head, row.query, column) = total;
            }
        });
    }

    /// A phase, which leaves the gradients of the probabilities in `d_logits`, and gives each row's weighted mean.
    FLUXNN_KERNEL const T* mean_gradients(const ThreadBlock& block, const Normaliser<T>* norms) const {
        T* means = block.shared<T>();
        const auto share = [&](int thread) {
            T total = 0;
            for_each_key(block, thread, [&](const Row& row, Index key) {
                const T d = dot(block, &dy(row.head, row.query, 0), &values(row.head, key, 0), value_features);
                total += (d_logits(row.head, row.query, key) = dropped(row, key, d)) *
                         probability(norms[lanes.group_of(thread)], scores(row.head, row.query, key));
            });
            return total;
        };
        add_up(block, lanes, share, [&](int group, T total) { means[group] = total; });
        return means;
    }

    FLUXNN_KERNEL void operator()(const ThreadBlock& block) const {
        block.each([&](int thread) {
            for_each_key(block, thread,
                         [&](const Row& row, Index key) { scores(row.head, row.query, key) = logit(block, row, key); });
        });
        const Normaliser<T>* norms = find_normalisers<T>(block, lanes, [&](int thread, const auto& visit) {
            for_each_key(block, thread, [&](const Row& row, Index key) { visit(scores(row.head, row.query, key)); });
        });
        const T* means = dy.is_given() ? mean_gradients(block, norms) : nullptr;
        block.each([&](int thread) {
            const int group = lanes.group_of(thread);
            for_each_key(block, thread, [&](const Row& row, Index key) {
                T& score = scores(row.head, row.query, key);
                const T p = probability(norms[group], score);
                score = dropped(row, key, p);
                if (means != nullptr) {
                    T& d = d_logits(row.head, row.query, key);
                    d = p * (d - means[group]) * scale;
                }
            });
        });
        if (means != nullptr) {
            mix(block, d_logits, keys, features);
        } else {
            mix(block, scores, values, value_features);
        }
    }
};

/// The gradients of the keys and the values, with an item for each of their features.
template <class T>
struct ByKeys {
    ByQueries<T> given;
    Heads<T> d_keys, d_values;
    Divisor keys, columns;

    FLUXNN_KERNEL void operator()(Index item) const {
        Index column = columns.peel(item);
        const Index key = keys.peel(item);
        const Index number = given.heads.peel(item);
        const Head head{item, number};
        const bool of_values = column >= given.features;
        column -= of_values ? given.features : 0;
        const Heads<T>& weights = of_values ? given.scores : given.d_logits;
        const Heads<T>& rows = of_values ? given.dy : given.queries;
        T total = 0;
        for (Index query = std::max<Index>(key + 1 - given.reach, 0); query < given.query_count; ++query) {
            total = std::fma(weights(head, query, key), rows(head, query, column), total);
        }
        const Heads<T>& gradients = of_values ? d_values : d_keys;
        gradients(head, key, column) = total;
    }
};

template <class T>
void attend(const op::Attend& how, const OpCall& call) {
    const Operands& in = call.inputs;
    const Device device = in[op::Attend::queries].device();
    const Shape shape{in[op::Attend::queries].shape()[0], in[op::Attend::queries].shape()[1],
                      in[op::Attend::queries].shape()[2], in[op::Attend::keys].shape()[2]};
    const Index features = in[op::Attend::queries].shape()[3];
    const Index value_features = in[op::Attend::values].shape()[3];
    // Neighbouring threads take neighbouring queries, so that they read the same keys.
    const Lanes lanes(32, false);
    const auto room_for_scores = [&] {
        return transposed_view(
            empty({shape[0], shape[1], shape[3], shape[2]}, in[op::Attend::queries].dtype(), device));
    };
    const Tensor scores = room_for_scores();
    const Tensor d_logits = in[op::AttendGradient::dy].is_none() ? Tensor() : room_for_scores();
    const Tensor uniforms = how.dropout > 0 ? empty(shape, DType::float32, device) : Tensor();
    if (!uniforms.is_none()) {
        run_general(op::Random{how.draw}, uniforms, in[op::Attend::random_state]);
    }
    const Index blocks_in_a_head = ceil_div(shape[2], lanes.groups());
    const ByQueries<T> kernel{.queries = Heads<T>(in[op::Attend::queries]),
                              .keys = Heads<T>(in[op::Attend::keys]),
                              .values = Heads<T>(in[op::Attend::values]),
                              .bias = {in[op::Attend::bias], shape},
                              .mask = {in[op::Attend::mask], shape},
                              .uniforms = Heads<float>(uniforms),
                              .dy = Heads<T>(in[op::AttendGradient::dy]),
                              .scores = Heads<T>(scores),
                              .d_logits = Heads<T>(d_logits),
                              .result = Heads<T>(call.outputs[0]),
                              .heads = Divisor(shape[1]),
                              .blocks_in_a_head = Divisor(blocks_in_a_head),
                              .query_count = shape[2],
                              .key_count = shape[3],
                              .features = features,
                              .value_features = value_features,
                              .reach = how.causal ? how.offset + 1 : shape[3],
                              .scale = static_cast<T>(1 / std::sqrt(static_cast<double>(features))),
                              .gain = static_cast<T>(how.dropout < 1 ? 1 / (1 - how.dropout) : 1),
                              .dropout = static_cast<float>(how.dropout),
                              .lanes = lanes};
    launch_blocks(device, shape[0] * shape[1] * blocks_in_a_head, kernel);
    if (!d_logits.is_none()) {
        launch(device,
               call.outputs[op::AttendGradient::d_keys].size() + call.outputs[op::AttendGradient::d_values].size(),
               shape[2],
               ByKeys<T>{kernel, Heads<T>(call.outputs[op::AttendGradient::d_keys]),
                         Heads<T>(call.outputs[op::AttendGradient::d_values]), Divisor(shape[3]),
                         Divisor(features + value_features)});
    }
}

}  // namespace

void run_op(const op::Attend& how, const OpCall& call) {
    with_floating_type(call.inputs[op::Attend::queries].dtype(), [&]<class T>(T) { attend<T>(how, call); });
}

void run_op(const op::AttendGradient& how, const OpCall& call) { run_op(how.forward, call); }

}  // namespace fluxnn::detail::cuda
