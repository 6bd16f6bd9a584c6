// Attention takes a block of queries at a time, so it holds their scores only, and its memory is linear in the length.
// The gradient works them out again. Under a causal mask, the keys past a block's last query are left out.
#include <fluxnn/internal/flush_denormals.hpp>

#include <cmath>

#include "cpu/tuned/kernels.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

constexpr Index most_queries = 48;

/// One of the tensors (N, heads, rows, features), or one that broadcasts to the scores.
template <class T>
class Heads {
public:
    Heads(Tensor x, const Shape& shape) : tensor_(std::move(x)), heads_(shape[1]) {
        if (!tensor_.is_none()) {
            std::ranges::copy(broadcast_strides(tensor_, shape), steps_.begin());
        }
    }
    explicit Heads(const Tensor& x) : Heads(x, x.shape()) { rows = multiples(x.shape()[2], steps_[2]); }
    /// Keys or values, each head of which serves some consecutive heads of `queries`.
    Heads(const Tensor& x, const Heads& queries) : Heads(x) {
        sharers_ = queries.heads_ / heads_;
        heads_ = queries.heads_;
    }

    explicit operator bool() const { return !tensor_.is_none(); }
    Index length(int axis) const { return tensor_.shape()[axis]; }
    Index row_step() const { return steps_[2]; }
    Index column_step() const { return steps_[3]; }
    bool can_be_read_in_vectors() const { return steps_[3] == 1 && has_slack(tensor_); }
    /// `head` counts over all samples.
    T* at(Index head, Index row = 0) const {
        return elements<T>(tensor_) + head / heads_ * steps_[0] + head % heads_ / sharers_ * steps_[1] +
               row * steps_[2];
    }

    std::vector<Index> rows;  ///< where each starts

private:
    Tensor tensor_;
    Index heads_;
    Index sharers_ = 1;
    std::array<Index, 4> steps_{};
};

/// Some queries of one head, and the keys that any of them sees.
struct Block {
    int worker;
    Index head;
    Index first;
    Index count;
    Index keys;
};

class AttentionKernel : public Kernel {
protected:
    AttentionKernel(const op::Attend& how, const OpCall& call, bool divides_heads)
        : how_(how),
          queries_(call.inputs[op::Attend::queries]),
          keys_(call.inputs[op::Attend::keys], queries_),
          values_(call.inputs[op::Attend::values], queries_),
          bias_(call.inputs[op::Attend::bias], shape_),
          mask_(call.inputs[op::Attend::mask], shape_),
          draw_(call.inputs[op::Attend::random_state]),
          unit_(divides_heads ? 1 : blocks_) {}

    /// Calls `body(block, starts_a_head)` in parallel, with the block's probabilities before dropout in `scores_`.
    template <class Body>
    void for_each_block(const Body& body) const {
        run_workers(workers_, [&](int worker) {
            const FlushDenormals flush;
            const IndexRange share = share_of(shape_[0] * shape_[1] * blocks_ / unit_, worker, workers_);
            for (Index item = share.begin * unit_; item < share.end * unit_; ++item) {
                const IndexRange own = share_of(shape_[2], static_cast<int>(item % blocks_), static_cast<int>(blocks_));
                const Block block{worker, item / blocks_, own.begin, own.end - own.begin, keys_seen_by(own.end - 1)};
                const bool starts = item == share.begin * unit_ || item % blocks_ == 0;
                if (starts) {
                    turned_keys_.fill({keys_.at(block.head), features_, shape_[3], 1, keys_.row_step()}, worker);
                }
                by_turned(turned_keys_, queries_, features_, block, scores_.part(worker));
                for (Index i = 0; i < block.count; ++i) {
                    normalise(block, block.first + i, scores_.part(worker) + i * row_step_);
                }
                body(block, starts);
            }
        });
    }

    /// to (queries, keys) = rows (queries, depth) x turned (depth, keys)
    void by_turned(const Panels& turned, const Heads<Real>& rows, Index depth, const Block& block, Real* to) const {
        simd::Product product{};
        product.a = rows.at(block.head, block.first);
        product.a_rows = std::span(rows.rows).first(block.count);
        product.a_depths = std::span(counting_).first(depth);
        product.c = to;
        product.c_rows = score_rows_.data();
        product.columns = block.keys;
        turned.multiply(product, block.worker);
    }

    /// to (queries, columns) = weights (queries, keys) x rows (keys, columns)
    void mix_keys(const Real* weights, const Heads<Real>& rows, Index columns, const Block& block,
                  const Heads<Real>& to) const {
        simd::multiply({weights, std::span(score_rows_).first(block.count), std::span(counting_).first(block.keys),
                        rows.at(block.head), rows.row_step(), simd::panel_width(), to.at(block.head, block.first),
                        to.rows.data(), columns});
    }

    /// The uniform numbers of one query's scores, which are those that `Dropout` would draw.
    const float* uniforms_for(const Block& block, Index query) const {
        const auto* state = elements<std::uint64_t>(draw_);
        RandomDraw draw = how_.draw;
        const Index first = (block.head * shape_[2] + query) * shape_[3];
        draw.state = {state[0], state[1]};
        draw.first_block += first / 2;
        float32::draw(draw, uniforms_.part(block.worker), first % 2 + block.keys);
        return uniforms_.part(block.worker) + first % 2;
    }

    void drop(Real* row, const float* uniforms, Index count) const {
        const auto share = static_cast<float>(how_.dropout);
        const auto gain = static_cast<Real>(how_.dropout < 1 ? 1 / (1 - how_.dropout) : 1);
        std::transform(row, row + count, uniforms, row,
                       [=](Real value, float u) { return u >= share ? value * gain : 0; });
    }

    op::Attend how_;
    Heads<Real> queries_;
    Heads<Real> keys_;
    Heads<Real> values_;
    Shape shape_{queries_.length(0), queries_.length(1), queries_.length(2), keys_.length(2)};  ///< of the scores
    Index features_ = queries_.length(3);
    Index value_features_ = values_.length(3);
    Real scale_ = static_cast<Real>(1 / std::sqrt(features_));
    Heads<Real> bias_;
    Heads<std::uint8_t> mask_;
    bool has_plain_bias_ = bias_ && bias_.can_be_read_in_vectors();
    Tensor draw_;
    Index block_queries_ = how_.causal && shape_[2] <= 4 * most_queries ? most_queries / 2 : most_queries;
    Index blocks_ = ceil_div(shape_[2], block_queries_);  ///< in a head
    Index unit_;                                          ///< the blocks that stay with one thread
    int workers_ = workers_for(shape_[0] * shape_[1] * blocks_ / unit_,
                               (unit_ * shape_[2] / blocks_ * shape_[3] * (features_ + 16)) / 16);
    /// An odd number of cache lines, which keeps rows out of each other's sets.
    Index row_step_ = round_up(shape_[3], simd::max_lanes) | simd::max_lanes;
    Panels turned_keys_{*this, features_, shape_[3], workers_};
    Scratch<Real> scores_{*this, ceil_div(shape_[2], blocks_) * row_step_, workers_};
    Scratch<float> uniforms_{*this, how_.dropout > 0 ? shape_[3] + 1 : 0, workers_};
    std::vector<Index> score_rows_ = multiples(most_queries, row_step_);
    std::vector<Index> counting_ = multiples(std::max({shape_[3], features_, value_features_}), 1);

private:
    Index keys_seen_by(Index query) const {
        return how_.causal ? std::clamp<Index>(query + how_.offset + 1, 0, shape_[3]) : shape_[3];
    }

    void normalise(const Block& block, Index query, Real* row) const {
        const Index seen = keys_seen_by(query);
        const Real* bias = bias_ ? bias_.at(block.head, query) : nullptr;
        if (!mask_ && (!bias_ || has_plain_bias_)) {
            simd::weigh_keys(row, scale_, bias, seen);
        } else {
            std::transform(row, row + seen, row, [scale = scale_](Real logit) { return logit * scale; });
            for (Index key = 0, step = bias_.column_step(); bias != nullptr && key < seen; ++key) {
                row[key] += bias[key * step];
            }
            const std::uint8_t* visible = mask_ ? mask_.at(block.head, query) : nullptr;
            for (Index key = 0, step = mask_.column_step(); visible != nullptr && key < seen; ++key) {
                row[key] = visible[key * step] != 0 ? row[key] : -std::numeric_limits<Real>::infinity();
            }
            simd::weigh_keys(row, 1, nullptr, seen);
        }
        std::fill(row + seen, row + block.keys, Real{0});
    }
};

class Attend final : public AttentionKernel {
public:
    Attend(const op::Attend& how, const OpCall& call) : AttentionKernel(how, call, true), result_(call.outputs[0]) {}

private:
    void execute() override {
        for_each_block([&](const Block& block, bool /*starts*/) {
            Real* scores = scores_.part(block.worker);
            for (Index i = 0; how_.dropout > 0 && i < block.count; ++i) {
                drop(scores + i * row_step_, uniforms_for(block, block.first + i), block.keys);
            }
            mix_keys(scores, values_, value_features_, block, result_);
        });
    }

    Heads<Real> result_;
};

/// The keys' and values' gradients sum over a head's blocks, so a head stays with one thread.
class AttendGradient final : public AttentionKernel {
public:
    AttendGradient(const op::Attend& how, const OpCall& call)
        : AttentionKernel(how, call, false),
          d_result_(call.inputs[op::AttendGradient::dy]),
          d_queries_(call.outputs[op::AttendGradient::d_queries]),
          d_keys_(call.outputs[op::AttendGradient::d_keys]),
          d_values_(call.outputs[op::AttendGradient::d_values]) {}

private:
    void execute() override {
        for_each_block([&](const Block& block, bool starts) {
            if (starts) {
                start_head(block);
            }
            Real* scores = scores_.part(block.worker);
            Real* d_scores = d_scores_.part(block.worker);
            by_turned(turned_values_, d_result_, value_features_, block, d_scores);
            for (Index i = 0; i < block.count; ++i) {
                const float* uniforms = how_.dropout > 0 ? uniforms_for(block, block.first + i) : nullptr;
                if (uniforms != nullptr) {
                    drop(d_scores + i * row_step_, uniforms, block.keys);
                }
                simd::softmax_row_back(d_scores + i * row_step_, scores + i * row_step_, block.keys, scale_);
                if (uniforms != nullptr) {
                    drop(scores + i * row_step_, uniforms, block.keys);
                }
            }
            add_from_queries(scores, d_result_, value_features_, block, d_values_);
            add_from_queries(d_scores, queries_, features_, block, d_keys_);
            mix_keys(d_scores, keys_, features_, block, d_queries_);
        });
    }

    void start_head(const Block& block) const {
        turned_values_.fill({values_.at(block.head), value_features_, shape_[3], 1, values_.row_step()}, block.worker);
        Real* d_keys = d_keys_.at(block.head);
        Real* d_values = d_values_.at(block.head);
        for (Index key = 0; key < shape_[3]; ++key) {
            std::fill_n(d_keys + d_keys_.rows[key], features_, Real{0});
            std::fill_n(d_values + d_values_.rows[key], value_features_, Real{0});
        }
    }

    /// to (keys, columns) += the transpose of weights (queries, keys) x rows (queries, columns)
    void add_from_queries(const Real* weights, const Heads<Real>& rows, Index columns, const Block& block,
                          const Heads<Real>& to) const {
        simd::multiply({.a = weights,
                        .a_rows = std::span(counting_).first(block.keys),
                        .a_depths = std::span(score_rows_).first(block.count),
                        .b = rows.at(block.head, block.first),
                        .b_step = rows.row_step(),
                        .b_panel_step = simd::panel_width(),
                        .c = to.at(block.head),
                        .c_rows = to.rows.data(),
                        .columns = columns,
                        .accumulate = true});
    }

    Heads<Real> d_result_;
    Heads<Real> d_queries_;
    Heads<Real> d_keys_;
    Heads<Real> d_values_;
    Panels turned_values_{*this, value_features_, shape_[3], workers_};
    Scratch<Real> d_scores_{*this, scores_.step(), workers_};
};

}  // namespace

Prepared kernel_for(const op::Attend& how, const OpCall& call) { return std::make_unique<Attend>(how, call); }

Prepared kernel_for(const op::AttendGradient& how, const OpCall& call) {
    return std::make_unique<AttendGradient>(how.forward, call);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
