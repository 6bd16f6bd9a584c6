#pragma once

#include <fluxnn/observations.hpp>

#include <iterator>

namespace fluxnn {

/// The size, the order and the device of a DataLoader's batches.
struct DataLoaderOptions {
    std::int64_t batchsize = 1;           ///< the observations in a batch, at least 1
    bool shuffle = false;                 ///< gives each epoch a new random order
    bool partial = true;                  ///< whether a last, smaller batch is kept
    std::optional<std::uint64_t> seed{};  ///< of the order. If absent and needed, drawn once from the default generator
    std::optional<Device> device{};       ///< where batches go; by default they stay with the data
    /// Threads that read a Dataset ahead of the loop. With 0 the loop's thread reads it; with more than 1 it must be
    /// safe to call concurrently. The batches are the same either way.
    int workers = 1;
    /// A weight for each observation. An epoch then draws its observations at random, in proportion to these.
    Tensor weights{};
    std::optional<std::int64_t> samples{};  ///< how many an epoch draws by `weights`; by default as many as there are
    bool replacement = true;                ///< whether an epoch may draw an observation twice by `weights`
};

/// Where a DataLoader goes on, as `position` gives it and `seek` takes it.
struct DataPosition {
    std::int64_t epoch = 0;               ///< counted from 0
    std::int64_t batch = 0;               ///< the next one of that epoch, counted from 0
    std::optional<std::int64_t> row{};    ///< how many rows of the epoch have been given. Without it, `batch` counts
    std::optional<std::int64_t> rows{};   ///< how many rows a whole epoch has
    std::optional<std::uint64_t> seed{};  ///< the loader's, if it draws anything
    bool drawn = false;                   ///< whether the rows are shuffled or sampled

    /// Whether both are at the same batch of the same epoch. The other fields are not compared.
    friend bool operator==(const DataPosition& a, const DataPosition& b) {
        return a.epoch == b.epoch && a.batch == b.batch;
    }
};

namespace detail {

struct ObservedPart {
    template <class T>
    ObservedPart(const T& part) : value(as_part(part)) {}
    ObservedPart(const Padded& part) : value(part.sequence), padding(part) {}

    Tensor value;
    std::optional<Padded> padding;
};

struct ErasedDataset {
    std::shared_ptr<const void> object;
    std::vector<ObservedPart> (*observe)(const void* object, std::int64_t index, const Rng& rng) = nullptr;
    std::int64_t size = 0;
    bool is_random = false;
};

class EpochPass;
/// The parts of the pass's next batch, or nothing at its end.
std::vector<Tensor> next_batch(EpochPass& pass);
/// An ArgumentError for what `next_batch` gives at the end.
const std::vector<Tensor>& checked_batch(const std::vector<Tensor>& parts);

template <class Data>
auto batch_of(const std::vector<Tensor>& parts) {
    if constexpr (Dataset<Data>) {
        return as_batch<ObservationOf<Data>>(parts);
    } else {
        return as_batch<Data>(parts);
    }
}

}  // namespace detail

/// The calls of a DataLoader that do not depend on the type of its data: its size and its position.
class DataLoaderBase {
public:
    /// The number of batches in an epoch.
    std::int64_t size() const;
    /// Where the loader goes on, for `save` or `seek`. Inside a loop's body, it is the batch after the current one.
    /// Outside, it is the first batch of the next loop.
    DataPosition position() const;
    /// How many batches the next loop gives: `size()`, or fewer after a `seek` into an epoch.
    std::int64_t batches_in_next_loop() const;
    /// Makes the next loop go on from a position: in its order, and from its row, whatever the batch size.
    void seek(const DataPosition& position) const;
    /// Makes the next loop start at this batch of this epoch. A loader that shuffles or samples needs a `.seed` for it.
    void seek(std::int64_t epoch, std::int64_t batch = 0) const;

protected:
    /// For fluxnn's own use: a loader of tensors in memory.
    DataLoaderBase(std::vector<Tensor> parts, const DataLoaderOptions& options);
    /// For fluxnn's own use: a loader of a Dataset.
    DataLoaderBase(detail::ErasedDataset dataset, const DataLoaderOptions& options);
    /// For fluxnn's own use: begins a loop at the present position.
    std::shared_ptr<detail::EpochPass> start() const;

private:
    friend class detail::EpochPass;
    struct State;

    std::shared_ptr<State> state_;
};

/// Batches of a tensor, an xtensor array, a tuple of those, LabelledImages or a Dataset. Each loop over it is one
/// epoch, even if it is left early, and the order is a pure function of the seed and the epoch. Copies share their
/// position.
///
///     for (const auto& [x, y] : DataLoader(fashion_mnist(Split::train), {.batchsize = 64, .shuffle = true})) { ... }
template <class Data>
class DataLoader : public DataLoaderBase {
    static_assert(InMemoryData<Data> || Dataset<Data>,
                  "DataLoader takes a tensor, a tuple of tensors, or a type with size() and operator[], both const");

public:
    /// What a loop gets at each step: a tensor, or a tuple of them, with memory of its own.
    using Batch = decltype(detail::batch_of<Data>({}));

    /// Goes once through the batches of an epoch, as a range-based `for` does.
    class Iterator {
    public:
        /// A batch: a tensor, or a tuple of them.
        using value_type = Batch;
        /// A count of batches, for the standard iterator concepts.
        using difference_type = std::ptrdiff_t;

        /// For fluxnn's own use. To get an iterator, call `DataLoader::begin`.
        explicit Iterator(std::shared_ptr<detail::EpochPass> pass) : pass_(std::move(pass)) { ++*this; }

        /// The current batch. At the end of the epoch it is an ArgumentError.
        Batch operator*() const { return detail::batch_of<Data>(detail::checked_batch(parts_)); }
        /// Fetches the next batch.
        Iterator& operator++() {
            parts_.clear();  // first, so that the next batch can reuse the memory
            parts_ = detail::next_batch(*pass_);
            return *this;
        }
        /// Fetches the next batch, and returns nothing.
        void operator++(int) { ++*this; }
        /// Whether the epoch has no batch left.
        bool operator==(std::default_sentinel_t /*end*/) const { return parts_.empty(); }

    private:
        std::shared_ptr<detail::EpochPass> pass_;
        std::vector<Tensor> parts_;
    };

    /// Batches of `data`, whose observations lie along axis 0, or are those of a Dataset.
    explicit DataLoader(Data data, const DataLoaderOptions& options = {})
        : DataLoaderBase(erased(std::move(data)), options) {}

    /// Starts an epoch, or what is left of one after a `seek`, and fetches its first batch.
    Iterator begin() const { return Iterator(start()); }
    /// What an iterator equals once its epoch has no batch left.
    std::default_sentinel_t end() const { return {}; }

private:
    static auto erased(Data&& data) {
        if constexpr (Dataset<Data>) {
            const auto count = static_cast<std::int64_t>(data.size());
            const auto observe = [](const void* object, std::int64_t index, const Rng& rng) {
                const auto observation = detail::observe(*static_cast<const Data*>(object), index, rng);
                return std::apply([](const auto&... parts) { return std::vector<detail::ObservedPart>{parts...}; },
                                  detail::as_tuple(observation));
            };
            return detail::ErasedDataset{std::make_shared<const Data>(std::move(data)), observe, count,
                                         detail::RandomDataset<Data>};
        } else {
            return detail::to_parts(data);
        }
    }
};

}  // namespace fluxnn
