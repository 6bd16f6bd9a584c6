// xtensor-blas, with LAPACK's routines as pointers that are filled in when it is loaded. So a program that does no
// linear algebra neither links nor loads LAPACK. Only one file may include this, since it defines the pointers.
#pragma once

// NOLINTBEGIN(readability-identifier-naming): the names are those that xtensor-blas declares
#define cxxlapack fluxnn_lapack  // apart from a program's own use of xtensor-blas
#define sgetrf_ (*fluxnn_sgetrf)
#define dgetrf_ (*fluxnn_dgetrf)
#define sgetrs_ (*fluxnn_sgetrs)
#define dgetrs_ (*fluxnn_dgetrs)
#define strtrs_ (*fluxnn_strtrs)
#define dtrtrs_ (*fluxnn_dtrtrs)
#define spotrf_ (*fluxnn_spotrf)
#define dpotrf_ (*fluxnn_dpotrf)
#define sgeqrf_ (*fluxnn_sgeqrf)
#define dgeqrf_ (*fluxnn_dgeqrf)
#define sorgqr_ (*fluxnn_sorgqr)
#define dorgqr_ (*fluxnn_dorgqr)
#define sgesdd_ (*fluxnn_sgesdd)
#define dgesdd_ (*fluxnn_dgesdd)
#define ssyevd_ (*fluxnn_ssyevd)
#define dsyevd_ (*fluxnn_dsyevd)
// NOLINTEND(readability-identifier-naming)

#include <xtensor-blas/xlinalg.hpp>

namespace fluxnn::detail::lapack {

/// Calls `bind(pointer, name)` for each routine.
template <class Bind>
void for_each_routine(const Bind& bind) {
    using namespace cxxlapack;
#define FLUXNN_ROUTINE(name) bind(fluxnn_s##name, "s" #name "_"), bind(fluxnn_d##name, "d" #name "_")
    FLUXNN_ROUTINE(getrf);
    FLUXNN_ROUTINE(getrs);
    FLUXNN_ROUTINE(trtrs);
    FLUXNN_ROUTINE(potrf);
    FLUXNN_ROUTINE(geqrf);
    FLUXNN_ROUTINE(orgqr);
    FLUXNN_ROUTINE(gesdd);
    FLUXNN_ROUTINE(syevd);
#undef FLUXNN_ROUTINE
}

}  // namespace fluxnn::detail::lapack
