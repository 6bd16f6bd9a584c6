/// \file
/// Linear algebra on the matrices in the last two axes, with gradients of any order. LAPACK does the work, on the host,
/// and is loaded by the first call. A matrix with a NaN or an infinity is an ArgumentError that names its batch entry.
#pragma once

#include <fluxnn/tensor.hpp>

#include <tuple>

namespace fluxnn {

/// The x of a x = b, for square a (..., n, n) and b (..., n, k) or (n). The leading axes broadcast. A matrix with a
/// pivot that is 0 to rounding is an ArgumentError. Rounding can hide that one is singular, which `svd` shows.
Tensor solve(const Tensor& a, const Tensor& b);

/// The inverse of each square matrix. A singular one is an ArgumentError. `solve` is faster and more accurate than a
/// product with it.
Tensor inv(const Tensor& a);

/// The lower triangular l of a = l lᵀ. It reads only the lower triangle, and its gradient is symmetric. A matrix that
/// is not positive definite is an ArgumentError.
Tensor cholesky(const Tensor& a);

/// The logarithm of the determinant's absolute value, and the determinant's sign. A determinant of 0 gives -infinity
/// and 0, and has no gradient.
///
///     const auto [logarithm, sign] = logabsdet(jacobians);
std::pair<Tensor, Tensor> logabsdet(const Tensor& a);

/// The factors of a (..., m, n) = q r, where k is the smaller of m and n: q (..., m, k) has orthonormal columns, and r
/// (..., k, n) is upper triangular. The gradient needs the first k columns of a to be independent.
std::pair<Tensor, Tensor> qr(const Tensor& a);

/// The factors of a (..., m, n) = u diag(s) vt, where k is the smaller of m and n: u (..., m, k), the singular values s
/// (..., k) in descending order, and vt (..., k, n). The gradients of u and vt need the values to differ.
///
///     const auto [u, s, vt] = svd(a);
std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a);

/// The eigenvalues (..., n) of symmetric matrices in ascending order, and their eigenvectors as the columns of (..., n,
/// n). It reads only the lower triangle, and its gradient is symmetric. That of the vectors needs the values to differ.
std::pair<Tensor, Tensor> eigh(const Tensor& a);

}  // namespace fluxnn
