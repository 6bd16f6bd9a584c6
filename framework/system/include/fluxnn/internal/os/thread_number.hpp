#pragma once

namespace fluxnn::detail::os {

/// One number for each thread, 0 at first. A `thread_local` one would allocate on a thread's first use of a plug-in.
int thread_number();
void set_thread_number(int number);

}  // namespace fluxnn::detail::os
