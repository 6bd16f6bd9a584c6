// Uniform and normal draws, in runs that a fused formula, such as dropout's, can follow in cache.
#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {
namespace {

class Draw final : public LeadingKernel {
public:
    Draw(const RandomDraw& draw, const OpCall& call) : draw_(draw), out_(call.outputs[0]), base_(call.inputs[0]) {}

    int workers() const override { return workers_; }

private:
    static constexpr Index run_length = 1024;

    void execute() override {
        RandomDraw draw = draw_;
        if (const auto* base = elements<std::uint64_t>(base_)) {
            draw.state = {draw.state.seed + base[0], draw.state.draws + base[1]};
        }
        auto* to = elements<Real>(out_);
        run_workers(workers_, [&](int worker) {
            const IndexRange share = share_of(runs_, worker, workers_);
            for (Index first = share.begin * run_length; first < share.end * run_length; first += run_length) {
                const IndexRange values{first, std::min(first + run_length, out_.size())};
                simd::draw(draw, to, values);
                report(worker, values);
            }
        });
    }

    RandomDraw draw_;
    Tensor out_;
    Tensor base_;
    Index runs_ = ceil_div(out_.size(), run_length);
    int workers_ = workers_for(runs_, 4 * run_length);
};

}  // namespace

void draw(const RandomDraw& draw, Real* to, Index count) { simd::draw(draw, to, {0, count}); }

Prepared kernel_for(const op::Random& how, const OpCall& call) {
    // A float64 normal would show the last digit of our logarithm and sines, and so differ from the general path's.
    const bool differs = std::is_same_v<Real, double> && how.draw.distribution == Distribution::normal;
    return differs ? nullptr : std::make_unique<Draw>(how.draw, call);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
