// Which of a back end's functions does each op.
#include "general/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class Kind, class... Kinds>
constexpr bool is_one_of = (std::is_same_v<Kind, Kinds> || ...);

/// These become copies in `emit`, matter only to an exporter, or are emitted only for a back end that fuses.
template <class Kind>
constexpr bool has_no_plain_kernel =
    is_one_of<Kind, op::Concatenate, op::PadConstant, op::Reverse, op::SliceGradient, op::Overwrite, op::Reshape,
              op::Broadcast, op::Permute, op::Slice, op::Evaluate, op::SumRows, op::Recur, op::RecurGradient,
              op::Attend, op::AttendGradient>;

/// A lambda's body would be instantiated at once, before the specialisations in later files of the same unit.
template <class Kind>
void run_specialisation(GeneralBackend& backend, const Kind& how, const OpCall& call) {
    backend.run(how, call);
}

}  // namespace

void GeneralBackend::run_plain(const OpCall& call) {
    const Operands& out = call.outputs;
    const Operands& in = call.inputs;
    const auto convolve = [&](const op::Convolve& how) {
        switch (how.pass) {
            case op::Convolve::Pass::forward:
                return conv_forward(out[0], in[0], in[1], how.geometry, {in[2], how.activation});
            case op::Convolve::Pass::data:
                return conv_backward_data(out[0], in[0], in[1], how.geometry, {in[2], how.activation});
            case op::Convolve::Pass::filter: return conv_backward_filter(out[0], in[0], in[1], how.geometry);
        }
    };
    std::visit(Overloaded{
                   [&](const op::Fill& how) { fill(out[0], how.value); },
                   [&](const op::Copy&) { copy(out[0], in[0]); },
                   [&](const op::Random& how) { random(out[0], how.draw, in[0]); },
                   [&](const op::Shuffle&) { shuffle(out[0], in[0]); },
                   [&](const op::Binary& how) { binary(out[0], how.kind, in[0], in[1]); },
                   [&](const op::Reduce& how) { reduce(with_kept_axes(out[0], in[0], how.axes), how.kind, in[0]); },
                   [&](const op::Argsort& how) { argsort(out[0], in[0], how.axis, how.descending); },
                   [&](const op::Matmul& how) {
                       matmul(out[0], in[0], how.b_is_weight ? transposed_view(in[1]) : in[1], {in[2], how.activation});
                   },
                   convolve,
                   [&](const op::Pool& how) { pool_forward(out[0], in[0], in[1], how.geometry); },
                   [&](const op::PoolGradient& how) { pool_backward(out[0], in[0], in[1], how.geometry); },
                   [&](const op::ScaleChannels& how) {
                       normalise(out[0], in[0], {.weight = in[1], .bias = in[2], .activation = how.activation});
                   },
                   [&](const op::BatchNorm& how) {
                       batch_norm(out[0], in[0], {out[1], out[2], in[1], in[2], how.eps, how.activation});
                   },
                   [&](const op::BatchNormGradient& how) {
                       batch_norm_backward({out[0], out[1], out[2]}, in[0], in[1], in[2],
                                           {in[3], in[4], in[5], in[6], how.eps, how.activation});
                   },
                   [&](const op::Update& how) { update(how.rule, update_items(call)); },
                   [&]<class Kind>(const Kind& how) {
                       if constexpr (has_no_plain_kernel<Kind>) {
                           throw DeviceError(call.name, "this back end has no kernel for it");
                       } else {
                           run_specialisation(*this, how, call);
                       }
                   },
               },
               call.op);
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
