// The values that a model computes without its inputs. Its graphs at different lengths share each one.
#pragma once

#include <fluxnn/internal/graph.hpp>

#include <deque>
#include <map>
#include <unordered_map>

namespace fluxnn::detail {

/// One of the model's own tensors, or what an op makes of other known values.
struct Known {
    Tensor like;  ///< only a shape and a type
    std::optional<Node> recipe{};
    std::vector<Known*> inputs{};
    std::size_t output = 0;
    Index source_bytes = 0;         ///< what a file needs to hold for it
    bool is_stored = false;         ///< it is no larger than what it is made of
    bool is_from_integers = false;  ///< as a quantised weight is
    int surveys = 0;                ///< how many of them in a row, from the first, have met it

    /// Computed when they are first asked for.
    const Tensor& values();
    /// The least size of an element that is not 0, and the greatest. The second is NaN if an element is.
    std::pair<double, double> sizes();

    Tensor computed{};
    std::optional<std::pair<double, double>> measured{};
};

/// A value that depends on the lengths cannot be stored. So first some graphs at different lengths are surveyed, and
/// then only what all of them had is known.
class ConstantPool {
public:
    void start_survey() { ++surveys_; }
    void end_surveys() { is_surveying_ = false; }
    bool is_stable(const Known* known) const { return known != nullptr && known->surveys >= surveys_; }

    /// Equal tensors are one.
    Known* leaf(const Tensor& x);
    /// One of a node's outputs, or null if that is not known.
    Known* result(const Node& node, const std::vector<Known*>& inputs, std::size_t output);
    /// A further value, which is stored if it is used.
    Known* derived(const Op& op, const std::vector<Known*>& inputs, const Shape& shape);
    Known* zeros(const Shape& shape, DType dtype);

private:
    Known* find(const Node& node, const std::vector<Known*>& inputs, std::size_t output, bool adds);
    Known* met(Known* known) const;

    std::deque<Known> all_;
    std::unordered_multimap<std::size_t, Known*> by_hash_;
    std::map<std::pair<std::uint64_t, std::uint64_t>, Known*> by_tensor_;  ///< by its id and version
    int surveys_ = 0;
    bool is_surveying_ = true;
};

}  // namespace fluxnn::detail
