// Each matrix of a batch is copied into LAPACK's order, factored, and copied out.
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/os/libraries.hpp>
#include <fluxnn/internal/text.hpp>

#include "linalg/lapack.hpp"
#include "linalg/lapack/routines.hpp"

namespace fluxnn::detail::lapack {
namespace {

/// A type of this file's own, so that no template of xtensor-blas is shared with a program that links LAPACK itself.
template <class T>
struct Matrix : xt::xtensor<T, 2, xt::layout_type::column_major> {
    Matrix(Index rows, Index columns) {
        this->resize({static_cast<std::size_t>(rows), static_cast<std::size_t>(columns)});
    }

    int rows() const { return static_cast<int>(this->shape()[0]); }
    int columns() const { return static_cast<int>(this->shape()[1]); }
    T& at(Index row, Index column) { return this->data()[column * rows() + row]; }
};

enum class Triangle : std::uint8_t { both, lower, upper };

/// One entry of an op's batch.
template <class T>
class Entry {
public:
    explicit Entry(const OpCall& call) : a(matrix_like(call.inputs[0])), call_(call) {}

    static Matrix<T> matrix_like(const Tensor& x) { return {x.shape()[-2], x.shape()[-1]}; }

    /// Reads the first input's next matrix into `a`. False if there is none.
    bool next(Triangle used = Triangle::both) {
        if (++number_ == count_) {
            return false;
        }
        read(a, call_.inputs[0]);
        for (Index column = 0; column < a.columns(); ++column) {
            const T* values = &a.at(0, column);
            if (!std::all_of(values + (used == Triangle::lower ? column : 0), values + a.rows(),
                             [](T value) { return std::isfinite(value); })) {
                fail("holds a NaN or an infinity");
            }
        }
        return true;
    }

    void read(Matrix<T>& to, const Tensor& x) const {
        const T* from = elements<T>(x);
        for (Index axis = x.rank() - 3, rest = number_; axis >= 0; rest /= x.shape()[axis--]) {
            from += rest % x.shape()[axis] * x.strides()[axis];
        }
        for_each_place(to.rows(), to.columns(),
                       [&, down = x.strides()[-2], across = x.strides()[-1]](Index i, Index j) {
                           to.at(i, j) = from[i * down + j * across];
                       });
    }

    /// Where this entry's part of an output starts.
    T* output(std::size_t place) const {
        return elements<T>(call_.outputs[place]) + number_ * (call_.outputs[place].size() / count_);
    }

    /// As much of a column-major matrix as the output has room for, with zeros outside the triangle.
    template <class Source>
    void write(std::size_t place, const Source& matrix, Triangle kept = Triangle::both) const {
        const Index columns = call_.outputs[place].shape()[-1];
        const auto step = static_cast<Index>(matrix.shape()[0]);
        for_each_place(call_.outputs[place].shape()[-2], columns,
                       [&, to = output(place), from = matrix.data()](Index i, Index j) {
                           const bool is_kept = kept == Triangle::both || (kept == Triangle::lower ? i >= j : i <= j);
                           to[i * columns + j] = is_kept ? from[j * step + i] : 0;
                       });
    }

    [[noreturn]] void fail(std::string_view cause) const {
        Ints place = leading(call_.inputs[0], 2);
        for (Index axis = place.size() - 1, rest = number_; axis >= 0; --axis) {
            rest /= std::exchange(place[axis], rest % place[axis]);
        }
        const std::string which = place.size() == 1 ? text(place[0]) : text(place);
        throw ArgumentError(call_.name,
                            text("the matrix ", place.empty() ? "" : "at batch entry " + which + ' ', cause));
    }

    Matrix<T> a;

private:
    /// In strips, since one side of each copy goes across its memory.
    template <class Body>
    static void for_each_place(Index rows, Index columns, const Body& body) {
        constexpr Index strip = 16;
        for (Index first = 0; first < rows; first += strip) {
            for (Index j = 0; j < columns; ++j) {
                for (Index i = first; i < std::min(first + strip, rows); ++i) {
                    body(i, j);
                }
            }
        }
    }

    const OpCall& call_;
    Index count_ = element_count(leading(call_.inputs[0], 2));
    Index number_ = -1;
};

template <class Body>
void with_entries(const OpCall& call, const Body& body) {
    allocating(call.name, [&] {
        with_floating_type(call.inputs[0].dtype(), [&]<class T>(T) {
            Entry<T> entry(call);
            body(entry);
        });
    });
}

/// LAPACK notices only a pivot of exactly 0. This also finds one that is no larger than the rounding of what was taken
/// from it, whatever the scales of the rows and columns.
template <class T>
bool has_lost_pivot(Matrix<T>& lu) {
    for (Index k = 0; k < lu.rows(); ++k) {
        T taken = 0;
        for (Index j = 0; j < k; ++j) {
            taken += std::abs(lu.at(k, j) * lu.at(j, k));
        }
        if (std::abs(lu.at(k, k)) <= std::numeric_limits<T>::epsilon() * taken) {
            return true;
        }
    }
    return false;
}

/// Which part of a square matrix is not all zeros.
template <class T>
Triangle triangle_of(Matrix<T>& a) {
    bool is_lower = true;
    bool is_upper = true;
    const auto is_zero = [](T value) { return value == 0; };
    for (Index k = 0; k < a.columns() && (is_lower || is_upper); ++k) {
        const T* column = &a.at(0, k);
        is_lower = is_lower && std::all_of(column, column + k, is_zero);
        is_upper = is_upper && std::all_of(column + k + 1, column + a.rows(), is_zero);
    }
    return is_lower ? Triangle::lower : is_upper ? Triangle::upper : Triangle::both;
}

/// Overwrites `b` with the solution, or returns false. A triangle, such as a Cholesky factor, needs no factoring.
template <class T>
bool solve_in_place(Matrix<T>& a, Matrix<T>& b, std::vector<int>& pivots) {
    const int n = a.rows();
    if (const Triangle triangle = triangle_of(a); triangle != Triangle::both) {
        const char side = triangle == Triangle::lower ? 'L' : 'U';
        return cxxlapack::trtrs<int>(side, 'N', 'N', n, b.columns(), a.data(), n, b.data(), n) == 0;
    }
    return xt::lapack::getrf(a, pivots) == 0 && !has_lost_pivot(a) &&
           cxxlapack::getrs<int>('N', n, b.columns(), a.data(), n, pivots.data(), b.data(), n) == 0;
}

/// Empty if all went well.
std::string load() {
#if defined(_WIN32)
    void* library = os::load_library("liblapack.dll");
#elif defined(__APPLE__)
    void* library = os::load_library("/System/Library/Frameworks/Accelerate.framework/Accelerate");
#else
    void* library = os::load_library("liblapack.so.3");
#endif
    std::string failure = library == nullptr ? os::library_failure() : "";
    for_each_routine([&]<class Pointer>(Pointer& routine, const char* name) {
        if (failure.empty()) {
            routine = reinterpret_cast<Pointer>(os::find_symbol(library, name));
            failure = routine == nullptr ? text("it lacks ", name) : "";
        }
    });
    return failure;
}

}  // namespace

void require(std::string_view caller) {
    static const Lasting<std::string> failure(load());
    if (!failure->empty()) {
        throw DeviceError(caller, "cannot load LAPACK (Debian: libopenblas0): " + *failure);
    }
}

void solve(const OpCall& call) {
    with_entries(call, [&]<class T>(Entry<T>& entry) {
        Matrix<T>& a = entry.a;
        Matrix<T> b = entry.matrix_like(call.inputs[1]);
        std::vector<int> pivots(a.rows());
        while (entry.next()) {
            entry.read(b, call.inputs[1]);
            if (!solve_in_place(a, b, pivots)) {
                entry.fail(text("is singular in ", dtype_of<T>));
            }
            entry.write(0, b);
        }
    });
}

void cholesky(const OpCall& call) {
    with_entries(call, []<class T>(Entry<T>& entry) {
        while (entry.next(Triangle::lower)) {
            if (const int order = xt::lapack::potr(entry.a, 'L'); order != 0) {
                entry.fail(text("is not positive definite in ", dtype_of<T>, ", from row ", order - 1, " on"));
            }
            entry.write(0, entry.a, Triangle::lower);
        }
    });
}

void logabsdet(const OpCall& call) {
    with_entries(call, []<class T>(Entry<T>& entry) {
        std::vector<int> pivots(entry.a.rows());
        while (entry.next()) {
            const bool is_singular = xt::lapack::getrf(entry.a, pivots) != 0;
            double logarithm = 0;
            T sign = 1;
            for (int k = 0; k < entry.a.rows(); ++k) {
                logarithm += std::log(std::abs(static_cast<double>(entry.a.at(k, k))));
                sign = (entry.a.at(k, k) < 0) != (pivots[k] != k + 1) ? -sign : sign;
            }
            *entry.output(0) = is_singular ? -std::numeric_limits<T>::infinity() : static_cast<T>(logarithm);
            *entry.output(1) = is_singular ? 0 : sign;
        }
    });
}

void qr(const OpCall& call) {
    with_entries(call, []<class T>(Entry<T>& entry) {
        std::vector<T> reflectors(std::min(entry.a.rows(), entry.a.columns()));
        while (entry.next()) {
            xt::lapack::geqrf(entry.a, reflectors);
            entry.write(1, entry.a, Triangle::upper);
            xt::lapack::orgqr(entry.a, reflectors, static_cast<int>(reflectors.size()));
            entry.write(0, entry.a);
        }
    });
}

void svd(const OpCall& call) {
    with_entries(call, []<class T>(Entry<T>& entry) {
        while (entry.next()) {
            const auto [status, u, values, vt] = xt::lapack::gesdd(entry.a, 'S');
            if (status != 0) {
                entry.fail("has singular values that LAPACK could not find");
            }
            entry.write(0, u);
            std::copy_n(values.data(), values.size(), entry.output(1));
            entry.write(2, vt);
        }
    });
}

void eigh(const OpCall& call) {
    with_entries(call, []<class T>(Entry<T>& entry) {
        while (entry.next(Triangle::lower)) {
            std::span values(entry.output(0), entry.a.rows());
            if (xt::lapack::syevd(entry.a, 'V', 'L', values) != 0) {
                entry.fail("has eigenvalues that LAPACK could not find");
            }
            entry.write(1, entry.a);
        }
    });
}

}  // namespace fluxnn::detail::lapack
