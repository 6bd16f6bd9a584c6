// Takes the place of lapack/ in a build without linear algebra.
#include "linalg/lapack.hpp"

namespace fluxnn::detail::lapack {

void require(std::string_view caller) {
    throw ArgumentError(caller,
                        "fluxnn was built without linear algebra. Install xtensor-blas (Debian: libxtensor-blas-dev), "
                        "and build it again with -DFLUXNN_LINALG=ON.");
}

void solve(const OpCall& call) { require(call.name); }
void cholesky(const OpCall& call) { require(call.name); }
void logabsdet(const OpCall& call) { require(call.name); }
void qr(const OpCall& call) { require(call.name); }
void svd(const OpCall& call) { require(call.name); }
void eigh(const OpCall& call) { require(call.name); }

}  // namespace fluxnn::detail::lapack
