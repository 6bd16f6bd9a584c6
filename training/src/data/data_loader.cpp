#include <fluxnn/internal/os/cores.hpp>
#include <fluxnn/internal/os/fork.hpp>

#include "data/prefetcher.hpp"
#include "data/rows.hpp"

namespace fluxnn {

using namespace detail;

struct DataLoaderBase::State {
    State(std::vector<Tensor> tensors, ErasedDataset source, Index observations, DataLoaderOptions given)
        : parts(std::move(tensors)), dataset(std::move(source)), count(observations), options(std::move(given)) {
        constexpr int max_workers = 256;
        if (options.batchsize < 1) {
            throw ArgumentError("DataLoader", text("expected a batchsize of at least 1, got ", options.batchsize));
        }
        if (options.workers < 0 || options.workers > max_workers) {
            throw ArgumentError("DataLoader", text("expected 0 to ", max_workers, " workers, got ", options.workers));
        }
        if (count < 0) {
            throw ArgumentError("DataLoader", text("the dataset's size() is ", count));
        }
        if (!options.weights.is_none()) {
            count = options.samples.value_or(observations);
            sampler = weighted_sampler(observations, count, options);
        } else if (options.samples) {
            throw ArgumentError("DataLoader", ".samples needs .weights to draw by");
        }
        position = {.row = 0, .rows = count, .drawn = options.shuffle || sampler};
        position.seed = seed_if(position.drawn || dataset.is_random, options.seed);
        if (position.seed && !options.seed) {
            after_seed_draw = Rng().state();
        } else if (!position.seed && parts.empty()) {
            // Any dataset may draw from the default generator. Most do not, and should not shift the run's numbers.
            position.seed = options.seed ? *options.seed : seed_without_draw();
        }
    }

    Index batches_from(Index row) const {
        return (count - row) / options.batchsize + (options.partial && (count - row) % options.batchsize != 0 ? 1 : 0);
    }
    Index batches() const { return batches_from(0); }

    std::vector<Tensor> parts;  // empty when there is a dataset
    ErasedDataset dataset;
    Index count;  // of observations in an epoch
    DataLoaderOptions options;
    Sampler sampler;  // empty without weights

    /// A pass that was left early was an epoch all the same.
    void end_pass() { move_to(position.epoch + 1, 0); }

    /// After another batch size, `row` may lie inside a batch. The batches that are left then decide its number.
    void move_to(Index epoch, Index row) {
        position.epoch = epoch;
        position.batch = batches() - batches_from(row);
        position.row = row;
        owner = nullptr;
    }

    /// A loader that is made after `load` draws a seed which the first run did not draw there. Once that seed is
    /// replaced, the draw goes back, and the run goes on as if it had never stopped.
    void give_back_seed_draw() {
        if (const auto after = std::exchange(after_seed_draw, std::nullopt); after == Rng().state()) {
            Rng().set_state({after->seed, after->draws - 1});
        }
    }

    std::optional<Rng::State> after_seed_draw;  // of the default generator, if the seed came from it

    // These two are under os::counter_mutex().
    DataPosition position;
    const EpochPass* owner = nullptr;  // the unfinished pass that `position` follows; only ever compared
};

namespace detail {

/// One loop over a loader.
class EpochPass {
public:
    explicit EpochPass(std::shared_ptr<DataLoaderBase::State> shared) : state_(std::move(shared)) {
        const std::lock_guard lock(os::counter_mutex());
        if (state_->owner != nullptr) {
            state_->end_pass();
        }
        state_->owner = this;
        start_ = next_ = state_->position;
    }
    ~EpochPass() {
        forget_dead_threads();
        finish();
    }
    EpochPass(const EpochPass&) = delete;
    EpochPass& operator=(const EpochPass&) = delete;

    void prepare() {
        const DataLoaderOptions& options = state_->options;
        order_ = state_->sampler ? state_->sampler(*start_.seed, start_.epoch)
                                 : observation_order(state_->count, RandomUse::batch_order,
                                                     options.shuffle ? start_.seed : std::nullopt, start_.epoch);
        if (state_->parts.empty() && options.workers > 0 && os::has_threads) {
            prefetcher_ = std::make_unique<Prefetcher>([this](Index batch) { return make(batch); }, next_.batch,
                                                       state_->batches(), options.workers);
        }
    }

    std::vector<Tensor> next() {
        if (next_.batch >= state_->batches()) {
            finish();
            return {};
        }
        forget_dead_threads();
        const Index batch = next_.batch++;
        next_.row = *next_.row + std::ssize(rows_of(batch));
        std::vector<Tensor> parts = prefetcher_ ? prefetcher_->take() : make(batch);
        for (Tensor& part : parts) {
            if (const Device device = state_->options.device.value_or(part.device()); device != part.device()) {
                part = copy_to_device(part, device);
            }
        }
        const std::lock_guard lock(os::counter_mutex());
        if (state_->owner == this) {
            state_->position = next_;
        }
        return parts;
    }

private:
    void finish() {
        const std::lock_guard lock(os::counter_mutex());
        if (state_->owner == this) {
            state_->end_pass();
        }
    }

    /// The child of a fork has none of the workers, so it can neither wait for them nor trust what they were changing.
    void forget_dead_threads() {
        if (forks_ != os::fork_count()) {
            [[maybe_unused]] const Prefetcher* const abandoned = prefetcher_.release();
        }
    }

    std::span<const Index> rows_of(Index batch) const {
        const Index first = *start_.row + (batch - start_.batch) * state_->options.batchsize;
        return std::span(order_).subspan(first, std::min(state_->options.batchsize, state_->count - first));
    }

    std::vector<Tensor> make(Index batch) const {
        const std::span<const Index> rows = rows_of(batch);
        if (!state_->parts.empty()) {
            return take_parts(state_->parts, rows);
        }
        const ErasedDataset& dataset = state_->dataset;
        return collate(rows, [&](Index i) {
            // A sampler may draw a row twice, and its place in the epoch tells the two apart.
            const Rng rng = generator_of(state_->sampler ? &rows[i] - order_.data() : rows[i]);
            const AsDefaultRng own_draws(rng);
            return dataset.observe(dataset.object.get(), rows[i], rng);
        });
    }

    /// Depends on the seed, the epoch and the observation alone, so not on threads or on where a run resumed.
    Rng generator_of(Index observation) const {
        const Rng source = generator_for(RandomUse::observation, *start_.seed);
        source.advance(static_cast<std::uint64_t>(start_.epoch) * state_->count + observation);
        return Rng(source.bits());
    }

    std::shared_ptr<DataLoaderBase::State> state_;
    DataPosition start_;
    DataPosition next_;
    std::vector<Index> order_;
    std::uint64_t forks_ = os::fork_count();
    std::unique_ptr<Prefetcher> prefetcher_;  // last, so that its threads stop before the rest goes
};

std::vector<Tensor> next_batch(EpochPass& pass) { return pass.next(); }

const std::vector<Tensor>& checked_batch(const std::vector<Tensor>& parts) {
    if (parts.empty()) {
        throw ArgumentError("DataLoader", "there is no batch left in this epoch");
    }
    return parts;
}

}  // namespace detail

DataLoaderBase::DataLoaderBase(std::vector<Tensor> parts, const DataLoaderOptions& options) {
    const Index count = observation_count("DataLoader", parts);
    state_ = std::make_shared<State>(std::move(parts), ErasedDataset{}, count, options);
}

DataLoaderBase::DataLoaderBase(ErasedDataset dataset, const DataLoaderOptions& options) {
    const Index count = dataset.size;
    state_ = std::make_shared<State>(std::vector<Tensor>{}, std::move(dataset), count, options);
}

std::shared_ptr<EpochPass> DataLoaderBase::start() const {
    auto pass = std::make_shared<EpochPass>(state_);
    pass->prepare();
    return pass;
}

Index DataLoaderBase::size() const { return state_->batches(); }

Index DataLoaderBase::batches_in_next_loop() const {
    const std::lock_guard lock(os::counter_mutex());
    return size() - (state_->owner != nullptr ? 0 : state_->position.batch);
}

DataPosition DataLoaderBase::position() const {
    const std::lock_guard lock(os::counter_mutex());
    return state_->position;
}

void DataLoaderBase::seek(const DataPosition& position) const {
    const DataPosition own = this->position();
    const Index epoch = position.epoch;
    if (!position.row) {
        // A checkpoint that was given no position holds the very start, which no seed can get wrong.
        return position == DataPosition{} ? seek({.row = 0}) : seek(epoch, position.batch);
    }
    const Index row = *position.row;
    if (row > 0 && (position.rows != own.rows || position.drawn != own.drawn)) {
        const auto order = [](const DataPosition& at) {
            return text(at.rows.value_or(0), at.drawn ? " rows in a random order" : " rows in their own order");
        };
        throw ArgumentError("DataLoader", text("the position lies inside an epoch of ", order(position),
                                               ", but this loader gives ", order(own)));
    }
    if (epoch < 0 || epoch == std::numeric_limits<Index>::max() || row < 0 || row > state_->count) {
        throw ArgumentError("DataLoader", text("cannot seek to row ", row, " of epoch ", epoch, ": an epoch has ",
                                               state_->count, " rows, and both count from 0"));
    }
    const bool takes_seed = own.seed && position.seed && own.seed != position.seed;
    if (takes_seed) {
        state_->give_back_seed_draw();
    }
    const std::lock_guard lock(os::counter_mutex());
    state_->position.seed = takes_seed ? position.seed : own.seed;
    state_->move_to(epoch, row);
}

void DataLoaderBase::seek(Index epoch, Index batch) const {
    if (epoch < 0 || epoch == std::numeric_limits<Index>::max() || batch < 0 || batch > size()) {
        throw ArgumentError("DataLoader", text("cannot seek to batch ", batch, " of epoch ", epoch, ": an epoch has ",
                                               size(), " batches, and both count from 0"));
    }
    const std::lock_guard lock(os::counter_mutex());
    if (state_->position.drawn && !state_->options.seed) {
        throw ArgumentError("DataLoader",
                            "an epoch and a batch do not tell the order of a loader that was given no .seed. Call "
                            "seek(position) with a position that carries its seed, or give the loader a .seed.");
    }
    state_->move_to(epoch, batch < size() ? batch * state_->options.batchsize : state_->count);
}

}  // namespace fluxnn
