/// \file
/// xtensor's arrays and expressions, known by their members, so that taking one needs none of its headers.
#pragma once

#include <fluxnn/creation.hpp>

namespace fluxnn::detail {

template <class T>
concept ArrayExpression = requires(const T& values) {
    typename T::expression_tag;
    T::static_layout;
    values.shape();
};

template <ArrayExpression Expression>
Tensor evaluated(const Expression& values) {
    using T = ElementFor<std::remove_cv_t<typename Expression::value_type>>;
    Shape shape;
    for (const auto length : values.shape()) {
        shape.push_back(static_cast<std::int64_t>(length));
    }
    const auto [result, memory] = tensor_to_fill(shape, dtype_of<T>, values.size());
    if (result.size() > 0) {
        constexpr auto order = std::remove_const_t<decltype(Expression::static_layout)>::row_major;
        std::copy(values.template cbegin<order>(), values.template cend<order>(), static_cast<T*>(memory));
    }
    return result;
}

}  // namespace fluxnn::detail
