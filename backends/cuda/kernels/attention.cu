// Attention in tiles, whose scores never reach memory (Dao et al., 2022). A block takes some queries of one head
// through all the keys. The gradient works the scores out again: one kernel by queries, and then one by keys.
#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"
#include "general/random.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// One head's rows from some row on, of which a block takes a tile.
template <class T>
struct Matrix {
    T* values;
    Index row_step;
    Index column_step;
    Index rows;
    int columns;

    __device__ T& operator()(Index row, Index column) const { return values[row * row_step + column * column_step]; }
    __device__ Matrix from(Index row) const { return {&(*this)(row, 0), row_step, column_step, rows - row, columns}; }
};

/// A tensor (N, heads, rows, columns), or one that broadcasts to that shape. It may be none.
template <class T>
class Heads {
public:
    Heads(const Tensor& x, const Shape& shape) : values_(elements<T>(x)) {
        if (!x.is_none()) {
            std::ranges::copy(broadcast_strides(x, shape), steps_.begin());
            rows_ = shape[2];
            columns_ = static_cast<int>(shape[3]);
        }
    }
    explicit Heads(const Tensor& x) : Heads(x, x.is_none() ? Shape() : x.shape()) {}
    /// Keys or values, each head of which serves some consecutive heads of `queries`.
    Heads(const Tensor& x, const Tensor& queries) : Heads(x) {
        sharers_ = static_cast<int>(queries.shape()[1] / x.shape()[1]);
    }

    __device__ bool is_given() const { return values_ != nullptr; }
    __device__ Matrix<T> operator()(Index sample, int head) const {
        const int own = sharers_ > 1 ? head / sharers_ : head;
        return {values_ + sample * steps_[0] + own * steps_[1], steps_[2], steps_[3], rows_, columns_};
    }

private:
    T* values_;
    std::array<Index, 4> steps_{};
    Index rows_ = 0;
    int columns_ = 0;
    int sharers_ = 1;
};

/// The products of a block whose threads form a square. Each has `span` rows and `span` columns of a tile.
template <class T>
class Tiles {
public:
    static constexpr int side = 16;
    static constexpr int span = pack_bytes / sizeof(T);
    static constexpr int size = side * span;
    /// The features that are in shared memory at once, and those of a result that one block makes.
    static constexpr int chunk = 2 * side;
    static constexpr int width = 2 * chunk;

    using Values = Pack<T, span>;
    using Square = Pack<Values, span>;
    using Sums = Pack<Pack<T, 2 * width / chunk>, span>;

    __device__ static int row(int i) { return threadIdx.x / side * span + i; }
    __device__ static int column(int j) { return threadIdx.x % side + j * side; }
    /// The threads that share their rows.
    __device__ static Lanes lanes() {
        constexpr Lanes along_a_row(side);
        return along_a_row;
    }

    /// Calls `body(i, j)` on each place of a Square.
    template <class Body>
    __device__ static void for_each(const Body& body) {
#pragma unroll
        for (int place = 0; place < span * span; ++place) {
            body(place / span, place % span);
        }
    }

    /// a b'
    __device__ static Square dots(const Matrix<T>& a, const Matrix<T>& b) {
        Square total{};
        for (int first = 0; first < a.columns; first += chunk) {
            stage(shared().left, a, first);
            stage(shared().right, b, first);
            __syncthreads();
#pragma unroll 2
            for (int k = 0; k < chunk; k += span) {
                const Square left = Square::of([&](int i) { return Values::at(&shared().left[row(i)][k]); });
                const Square right = Square::of([&](int j) { return Values::at(&shared().right[column(j)][k]); });
#pragma unroll
                for (int l = 0; l < span; ++l) {
                    for_each([&](int i, int j) { total[i][j] = std::fma(left[i][l], right[j][l], total[i][j]); });
                }
            }
            __syncthreads();
        }
        return total;
    }

    /// sums += weights b, for the `width` columns of b from `first` on.
    __device__ static void mix(Sums& sums, const Square& weights, const Matrix<T>& b, int first) {
        for_each([&](int i, int j) { shared().weights[row(i)][column(j)] = weights[i][j]; });
#pragma unroll
        for (int part = 0; part < width / chunk; ++part) {
            if (first + part * chunk >= b.columns) {
                break;
            }
            stage(shared().right, b, first + part * chunk);
            __syncthreads();
#pragma unroll 2
            for (int k = 0; k < size; k += span) {
                const Square left = Square::of([&](int i) { return Values::at(&shared().weights[row(i)][k]); });
                const auto right = Pack<Pack<T, 2>, span>::of(
                    [&](int l) { return Pack<T, 2>::at(&shared().right[k + l][2 * column(0)]); });
                for_each([&](int l, int i) {
                    sums[i][2 * part] = std::fma(left[i][l], right[l][0], sums[i][2 * part]);
                    sums[i][2 * part + 1] = std::fma(left[i][l], right[l][1], sums[i][2 * part + 1]);
                });
            }
            __syncthreads();
        }
    }

    __device__ static void store(const Matrix<T>& to, const Sums& sums, int first) {
#pragma unroll
        for (int place = 0; place < span * 2 * width / chunk; ++place) {
            const int i = place % span;
            const int j = place / span;
            if (const int at = first + j / 2 * chunk + 2 * column(0) + j % 2; row(i) < to.rows && at < to.columns) {
                to(row(i), at) = sums[i][j];
            }
        }
    }

private:
    // Rows are a pack longer than they need be, so that neighbours lie in different banks.
    using Chunk = std::array<std::array<T, chunk + span>, size>;
    struct alignas(pack_bytes) Shared {
        Chunk left;
        Chunk right;
        std::array<std::array<T, size + span>, size> weights;
    };

    __device__ static Shared& shared() {
        __shared__ Shared memory;
        return memory;
    }

    /// What lies outside the matrix becomes 0.
    __device__ static void stage(Chunk& to, const Matrix<T>& from, int first) {
        constexpr int rows_at_once = threads_per_block / chunk;
        const int column = threadIdx.x % chunk;
        const int top = threadIdx.x / chunk;
        const int rows = first + column < from.columns ? static_cast<int>(std::min<Index>(from.rows, +size)) : 0;
        const T* start = &from(top, first + column);
        const auto loaded = Pack<T, size / rows_at_once>::of(
            [&](int i) { return top + i * rows_at_once < rows ? start[i * rows_at_once * from.row_step] : T(0); });
#pragma unroll
        for (int i = 0; i < size / rows_at_once; ++i) {
            to[top + i * rows_at_once][column] = loaded[i];
        }
    }
};

/// What the gradient keeps of each query's softmax.
template <class T>
struct alignas(pack_bytes) RowFacts {
    T largest;
    T share;  ///< one over the sum of exp(logit - largest), or 0 if no key is seen
    T mean;   ///< of the probabilities' gradients, weighted by the probabilities

    __device__ T power(T logit) const { return std::exp(Normaliser<T>{largest}.shifted(logit)); }
};

enum class Pass : std::uint8_t { forward, by_queries, by_keys };

template <class T>
struct AttentionOperands {
    Heads<T> queries, keys, values, bias;
    Heads<std::uint8_t> mask;
    Heads<T> dy;
    Heads<T> result;  ///< y, or the gradient of the queries or of the keys
    Heads<T> d_values;
    RowFacts<T>* facts;
    const std::uint64_t* random_state;
    RandomDraw draw;
    Divisor heads, tiles, slices;  ///< a block has one of each; a slice is some of the results' columns
    Index query_count, key_count;
    Index reach;  ///< query i sees the keys before i + reach
    T scale, gain;
    float dropout;
};

/// One block's work. Its tiles' rows are queries and their columns keys, or for `by_keys` the other way round.
template <class T, Pass pass>
class AttentionBlock {
public:
    __device__ explicit AttentionBlock(const AttentionOperands<T>& given) : given_(given), sample_(blockIdx.x) {
        first_column_ = given.slices.peel(sample_) * Tile::width;
        // Under a causal mask the last queries have the most to do, so they start first.
        const int tile = given.tiles.peel(sample_);
        first_ = (pass == Pass::by_keys ? tile : given.tiles.value() - 1 - tile) * Tile::size;
        first_query_of_head_ = sample_ * given.query_count;
        head_ = given.heads.peel(sample_);
    }

    __device__ void forward() const {
        Facts facts = nothing_yet();
        Sums sums{};
        for (Index key = 0; key < keys_seen(); key += Tile::size) {
            Square powers = logits(key);
            const Values shrink = take_in(facts, powers);
#pragma unroll
            for (int i = 0; i < span; ++i) {
                sums[i] = sums[i].of([&](int j) { return sums[i][j] * shrink[i]; });
            }
            Tile::mix(sums, dropped(powers, kept(key)), seen_from(given_.values, key), first_column_);
        }
        finish(facts);
#pragma unroll
        for (int i = 0; i < span; ++i) {
            sums[i] = sums[i].of([&](int j) { return sums[i][j] * facts[i].share; });
        }
        Tile::store(own(given_.result).from(first_), sums, first_column_);
    }

    /// The first round finds the rows' facts, and the second the gradient. A single tile need not be made twice.
    __device__ void by_queries() const {
        Facts facts = nothing_yet();
        Sums sums{};
        Square powers;
        Square gradients;
#pragma unroll 1
        for (int round = 0; round < 2; ++round) {
            for (Index key = 0; key < keys_seen(); key += Tile::size) {
                if (round == 0 || keys_seen() > Tile::size) {
                    powers = logits(key);
                    gradients =
                        dropped(Tile::dots(own(given_.dy).from(first_), own(given_.values).from(key)), kept(key));
                    round == 0 ? void(take_in(facts, powers, &gradients))
                               : Tile::for_each([&](int i, int j) { powers[i][j] = facts[i].power(powers[i][j]); });
                }
                if (round == 1) {
                    Square d_logits;
                    Tile::for_each(
                        [&](int i, int j) { d_logits[i][j] = d_logit(facts[i], powers[i][j], gradients[i][j]); });
                    Tile::mix(sums, d_logits, seen_from(given_.keys, key), first_column_);
                }
            }
            if (round == 0) {
                finish(facts);
            }
        }
        Tile::store(own(given_.result).from(first_), sums, first_column_);
#pragma unroll
        for (int i = 0; i < span; ++i) {
            if (first_column_ == 0 && Tile::column(0) == 0 && first_ + Tile::row(i) < given_.query_count) {
                given_.facts[first_query_of_head_ + first_ + Tile::row(i)] = facts[i];
            }
        }
    }

    __device__ void by_keys() const {
        Sums d_keys{};
        Sums d_values{};
        for (Index query = std::max<Index>(first_ + 1 - given_.reach, 0); query < given_.query_count;
             query += Tile::size) {
            const Facts facts = Facts::of([&](int j) {
                const bool exists = query + Tile::column(j) < given_.query_count;
                return exists ? given_.facts[first_query_of_head_ + query + Tile::column(j)] : RowFacts<T>{};
            });
            const Matrix<T> dy = own(given_.dy).from(query);
            const unsigned is_kept = kept(query);
            Square probabilities = logits(query);
            Square d_logits = dropped(Tile::dots(own(given_.values).from(first_), dy), is_kept);
            Tile::for_each([&](int i, int j) {
                const T power = facts[j].power(probabilities[i][j]);
                probabilities[i][j] = power * facts[j].share;
                d_logits[i][j] = d_logit(facts[j], power, d_logits[i][j]);
            });
            Tile::mix(d_values, dropped(probabilities, is_kept), dy, first_column_);
            Tile::mix(d_keys, d_logits, own(given_.queries).from(query), first_column_);
        }
        Tile::store(own(given_.result).from(first_), d_keys, first_column_);
        Tile::store(own(given_.d_values).from(first_), d_values, first_column_);
    }

private:
    using Tile = Tiles<T>;
    using Values = Tile::Values;
    using Square = Tile::Square;
    using Sums = Tile::Sums;
    static constexpr int span = Tile::span;
    /// Until `finish`, a `share` is this thread's part of the sum, and a `mean` its part of the weighted sum.
    using Facts = Pack<RowFacts<T>, span>;

    template <class Element>
    __device__ Matrix<Element> own(const Heads<Element>& heads) const {
        return heads(sample_, head_);
    }

    __device__ Index keys_seen() const {
        return std::min(std::min(first_ + Tile::size, given_.query_count) - 1 + given_.reach, given_.key_count);
    }

    /// The rest of a cache may hold anything, and a weight of 0 would not stop a NaN.
    __device__ Matrix<T> seen_from(const Heads<T>& heads, Index key) const {
        Matrix<T> rest = own(heads).from(key);
        rest.rows = keys_seen() - key;
        return rest;
    }

    /// Calls `body(i, j, query, key)` on this thread's share of the tile whose columns start at `other`.
    template <class Body>
    __device__ void for_each_pair(Index other, const Body& body) const {
        Tile::for_each([&](int i, int j) {
            const Index row = first_ + Tile::row(i);
            const Index column = other + Tile::column(j);
            pass == Pass::by_keys ? body(i, j, column, row) : body(i, j, row, column);
        });
    }

    __device__ bool sees(Index query, Index key) const {
        return query < given_.query_count && key < std::min(query + given_.reach, given_.key_count);
    }

    __device__ Square logits(Index other) const {
        const Matrix<T> queries = own(given_.queries);
        const Matrix<T> keys = own(given_.keys);
        Square all = pass == Pass::by_keys ? Tile::dots(keys.from(first_), queries.from(other))
                                           : Tile::dots(queries.from(first_), keys.from(other));
        for_each_pair(other, [&](int i, int j, Index query, Index key) {
            all[i][j] = sees(query, key) ? all[i][j] * given_.scale : -infinity<T>();
        });
        if (given_.bias.is_given()) {
            for_each_pair(other, [&, bias = own(given_.bias)](int i, int j, Index query, Index key) {
                all[i][j] += sees(query, key) ? bias(query, key) : 0;
            });
        }
        if (given_.mask.is_given()) {
            for_each_pair(other, [&, mask = own(given_.mask)](int i, int j, Index query, Index key) {
                all[i][j] = sees(query, key) && mask(query, key) != 0 ? all[i][j] : -infinity<T>();
            });
        }
        return all;
    }

    /// A bit for each place of a Square, from the numbers that one draw of all the scores' shape would give.
    __device__ unsigned kept(Index other) const {
        unsigned bits = 0;
#pragma unroll 1
        for (int place = 0; place < span * span && given_.dropout > 0; ++place) {
            const Index row = first_ + Tile::row(place / span);
            const Index column = other + Tile::column(place % span);
            const Index element = pass == Pass::by_keys ? (first_query_of_head_ + column) * given_.key_count + row
                                                        : (first_query_of_head_ + row) * given_.key_count + column;
            const RandomBits drawn = draw_block(given_.draw, given_.random_state, element >> 1);
            bits |= (uniform<float>(element % 2 == 0 ? drawn.wide(0) : drawn.wide(1)) >= given_.dropout ? 1 : 0)
                    << place;
        }
        return bits;
    }

    __device__ Square dropped(Square all, unsigned is_kept) const {
        if (given_.dropout > 0) {
            Tile::for_each([&](int i, int j) {
                all[i][j] = (is_kept >> (i * span + j) & 1) != 0 ? all[i][j] * given_.gain : T(0);
            });
        }
        return all;
    }

    __device__ static Facts nothing_yet() {
        return Facts::of([](int /*i*/) { return RowFacts<T>{-infinity<T>()}; });
    }

    /// Turns a tile of logits into powers, below the largest so far. Gives the factor by which earlier powers shrink.
    __device__ static Values take_in(Facts& facts, Square& powers, const Square* gradients = nullptr) {
        const auto larger = [](const Values& a, const Values& b) {
            return Values::of([&](int i) { return apply<BinaryOp::maximum>(a[i], b[i]); });
        };
        Values largest = Values::of([&](int i) { return facts[i].largest; });
        Tile::for_each([&](int i, int j) { largest[i] = apply<BinaryOp::maximum>(largest[i], powers[i][j]); });
        largest = fold(Tile::lanes(), largest, larger);
        const Values shrink = Values::of([&](int i) { return RowFacts<T>{largest[i]}.power(facts[i].largest); });
        facts = Facts::of([&](int i) {
            return RowFacts<T>{largest[i], facts[i].share * shrink[i], facts[i].mean * shrink[i]};
        });
        Tile::for_each([&](int i, int j) {
            powers[i][j] = facts[i].power(powers[i][j]);
            facts[i].share += powers[i][j];
            facts[i].mean += gradients != nullptr && powers[i][j] != 0 ? powers[i][j] * (*gradients)[i][j] : 0;
        });
        return shrink;
    }

    __device__ static void finish(Facts& facts) {
        const Values totals = add_up(Tile::lanes(), Values::of([&](int i) { return facts[i].share; }));
        const Values weighted = add_up(Tile::lanes(), Values::of([&](int i) { return facts[i].mean; }));
        facts = Facts::of([&](int i) {
            const T share = totals[i] == 0 ? 0 : 1 / totals[i];
            return RowFacts<T>{facts[i].largest, share, weighted[i] * share};
        });
    }

    /// Times the scale.
    __device__ T d_logit(const RowFacts<T>& facts, T power, T gradient) const {
        return power == 0 ? 0 : power * facts.share * (gradient - facts.mean) * given_.scale;
    }

    const AttentionOperands<T>& given_;
    int sample_;
    int head_;
    int first_column_;
    Index first_;  ///< of the block's own rows
    Index first_query_of_head_;
};

template <class T, Pass pass>
struct AttentionKernel {
    AttentionOperands<T> given;

    __device__ void operator()() const {
        const AttentionBlock<T, pass> block(given);
        pass == Pass::forward ? block.forward() : pass == Pass::by_queries ? block.by_queries() : block.by_keys();
    }
};

template <class T, Pass pass>
void run_pass(const op::Attend& how, const Operands& in, const Tensor& result, const Tensor& d_values = {},
              const Tensor& facts = {}) {
    const Shape& queries = in[op::Attend::queries].shape();
    const Shape scores = with_length(queries, 3, in[op::Attend::keys].shape()[2]);
    const Index tiles = ceil_div(result.shape()[2], Tiles<T>::size);
    const Index slices =
        ceil_div(std::max(result.shape()[3], d_values.is_none() ? 0 : d_values.shape()[3]), Tiles<T>::width);
    const AttentionOperands<T> given{.queries = Heads<T>(in[op::Attend::queries]),
                                     .keys = Heads<T>(in[op::Attend::keys], in[op::Attend::queries]),
                                     .values = Heads<T>(in[op::Attend::values], in[op::Attend::queries]),
                                     .bias = {in[op::Attend::bias], scores},
                                     .mask = {in[op::Attend::mask], scores},
                                     .dy = Heads<T>(in[op::AttendGradient::dy]),
                                     .result = Heads<T>(result),
                                     .d_values = Heads<T>(d_values),
                                     .facts = elements<RowFacts<T>>(facts),
                                     .random_state = elements<std::uint64_t>(in[op::Attend::random_state]),
                                     .draw = how.draw,
                                     .heads = Divisor(scores[1]),
                                     .tiles = Divisor(tiles),
                                     .slices = Divisor(slices),
                                     .query_count = scores[2],
                                     .key_count = scores[3],
                                     .reach = how.causal ? how.offset + 1 : scores[3],
                                     .scale = static_cast<T>(1 / std::sqrt(static_cast<double>(queries[3]))),
                                     .gain = static_cast<T>(how.dropout < 1 ? 1 / (1 - how.dropout) : 1),
                                     .dropout = static_cast<float>(how.dropout)};
    launch_blocks(result.device(), scores[0] * scores[1] * tiles * slices, AttentionKernel<T, pass>{given});
}

}  // namespace

void run_op(const op::Attend& how, const OpCall& call) {
    with_floating_type(call.result().dtype(),
                       [&]<class T>(T) { run_pass<T, Pass::forward>(how, call.inputs, call.result()); });
}

void run_op(const op::AttendGradient& how, const OpCall& call) {
    const Tensor& d_queries = call.outputs[op::AttendGradient::d_queries];
    with_floating_type(d_queries.dtype(), [&]<class T>(T) {
        const Tensor facts =
            empty(with_length(d_queries.shape(), 3, sizeof(RowFacts<T>)), DType::uint8, d_queries.device());
        run_pass<T, Pass::by_queries>(how.forward, call.inputs, d_queries, {}, facts);
        run_pass<T, Pass::by_keys>(how.forward, call.inputs, call.outputs[op::AttendGradient::d_keys],
                                   call.outputs[op::AttendGradient::d_values], facts);
    });
}

}  // namespace fluxnn::detail::cuda
