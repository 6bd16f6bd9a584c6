// A run that is stopped and resumed sees what one that never stopped sees.
#include <fluxnn/fluxnn.hpp>

#include <set>

#include "support/check.hpp"
#include "support/epochs.hpp"

BOOST_AUTO_TEST_SUITE(resume_test)

using namespace fluxnn;
using namespace test;

namespace {

using Numbers = std::vector<double>;

struct Noise {
    std::int64_t size() const { return 64; }
    Tensor operator[](std::int64_t /*index*/) const { return rand({1}); }
};

struct Run {
    /// Saves after this many batches, and returns the rows that they held.
    Numbers stop_after(int batches, const DataLoader<Tensor>& loader) const {
        Numbers seen;
        for (const Tensor& batch : loader) {
            std::ranges::copy(batch.to_vector<double>(), std::back_inserter(seen));
            if (--batches == 0) {
                save(file, weight, state, {.position = loader.position()});
                break;
            }
        }
        return seen;
    }
    DataPosition resume() const { return load(file, weight, state).position; }

    TemporaryFolder folder;
    std::filesystem::path file = folder.path() / "run.safetensors";
    Tensor weight = zeros({1});
    OptimiserState state = setup(Descent(), weight);
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(each_row_comes_once_at_any_batch_size, Run) {
    for (const std::int64_t size : {1, 3, 4, 50}) {
        seed(size);
        const Numbers unbroken = epoch_of(DataLoader(arange(23), {.shuffle = true}));
        const Rng::State draws = Rng().state();
        seed(size);
        Numbers seen = stop_after(2, DataLoader(arange(23), {.batchsize = 5, .shuffle = true}));
        const DataPosition position = resume();
        const DataLoader loader(arange(23), {.batchsize = size, .shuffle = true});
        loader.seek(position);
        BOOST_TEST(loader.batches_in_next_loop() == (13 + size - 1) / size);
        std::ranges::copy(epoch_of(loader), std::back_inserter(seen));
        BOOST_TEST(seen == unbroken);
        BOOST_TEST((Rng().state() == draws));
        BOOST_TEST(epoch_of(loader).size() == 23U);
    }
}

BOOST_FIXTURE_TEST_CASE(a_position_that_cannot_tell_the_rows_is_refused, Run) {
    stop_after(1, DataLoader(arange(8), {.shuffle = true}));
    const DataPosition position = resume();
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(arange(9), {.shuffle = true}).seek(position); }, "8 rows"));
    BOOST_TEST(throws<ArgumentError>([&] { DataLoader(arange(8)).seek(position); }, "their own order"));
    const DataLoader unseeded(arange(8), {.shuffle = true});
    BOOST_TEST(throws<ArgumentError>([&] { unseeded.seek(0, 1); }, ".seed"));
    BOOST_TEST(throws<ArgumentError>([&] { unseeded.seek(DataPosition{0, 1}); }, ".seed"));
}

BOOST_AUTO_TEST_CASE(a_position_of_an_older_file_counts_batches) {
    const DataLoader loader(arange(8), {.batchsize = 3});
    loader.seek(DataPosition{2, 1});
    BOOST_TEST(epoch_of(loader) == (Numbers{3, 4, 5, 6, 7}));
}

BOOST_AUTO_TEST_CASE(a_dataset_that_draws_from_the_default_generator_repeats) {
    const auto run = [](int workers) {
        seed(1);
        Numbers drawn;
        for (const Tensor& batch : DataLoader(Noise(), {.workers = workers})) {
            drawn.insert(drawn.end(), {batch.item<double>(), rand({}).item<double>()});
        }
        return drawn;
    };
    const Numbers drawn = run(0);
    BOOST_TEST(std::set(drawn.begin(), drawn.end()).size() == 128U);
    BOOST_TEST(run(1) == drawn);
    BOOST_TEST(run(3) == drawn);

    const Rng::State before = Rng().state();
    BOOST_TEST(epoch_of(DataLoader(Noise())) != epoch_of(DataLoader(Noise())));
    BOOST_TEST((Rng().state() == before));
}

BOOST_AUTO_TEST_SUITE_END()
