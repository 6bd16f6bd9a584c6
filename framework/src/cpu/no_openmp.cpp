// Takes the place of openmp.cpp in a build without OpenMP: each thread does its own work.
#include "cpu/team.hpp"

namespace fluxnn::detail::team {

int wanted() { return 1; }

void set_wanted(int /*threads*/) {}

int available() { return 1; }

void run(int workers, FunctionRef<void(int)> body) {
    for (int worker = 0; worker < workers; ++worker) {
        body(worker);
    }
}

}  // namespace fluxnn::detail::team
