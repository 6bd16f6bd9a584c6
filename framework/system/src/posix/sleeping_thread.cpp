#include "sleeping_thread.hpp"

namespace fluxnn::detail::os {

SleepingThread::SleepingThread(std::function<void()> work)
    : work_(std::move(work)), thread_([this] {
          for (call_.wait(none); call_.exchange(none) != to_end; call_.wait(none)) {
              work_();
          }
      }) {}

SleepingThread::~SleepingThread() {
    call_ = to_end;
    call_.notify_all();
    thread_.join();
}

void SleepingThread::wake() {
    call_ = to_work;
    call_.notify_all();
}

}  // namespace fluxnn::detail::os
