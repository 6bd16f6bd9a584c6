// The kernels of linear algebra, for `op::HostCall`. Their operands have the same leading axes, and none is empty.
#pragma once

#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail::lapack {

/// Throws in the name of `caller` unless the kernels can run.
void require(std::string_view caller);

void solve(const OpCall& call);      ///< a, b -> x
void cholesky(const OpCall& call);   ///< a -> l
void logabsdet(const OpCall& call);  ///< a -> logarithm, sign
void qr(const OpCall& call);         ///< a -> q, r
void svd(const OpCall& call);        ///< a -> u, s, vt
void eigh(const OpCall& call);       ///< a -> values, vectors

}  // namespace fluxnn::detail::lapack
