// Threads that live for one call. With no pool, there is nothing for a fork to break.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "core/portable.hpp"

namespace wlpeaks::cpu {

struct Execution {
  int threads = 1;
  // Called on the caller's thread a few times a second. It throws to stop the work.
  std::function<void()> check_interrupt;
};

// Hands out the task numbers 0 ... count - 1 to the workers.
class Tasks {
 public:
  Tasks(int64_t count, const Execution& execution);

  bool next(int64_t& task);

  // Runs the worker on each thread, and rethrows the first exception when all have ended.
  void run(const std::function<void()>& worker);

 private:
  const int64_t count_;
  const Execution& execution_;
  const std::thread::id caller_;
  std::chrono::steady_clock::time_point last_check_;
  std::atomic<int64_t> next_{0};
};

// The number of cores that this process may use.
int available_cores();

}  // namespace wlpeaks::cpu
