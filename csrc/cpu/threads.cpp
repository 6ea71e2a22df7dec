#include "cpu/threads.hpp"

#include <exception>
#include <mutex>
#include <system_error>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif

namespace wlpeaks::cpu {

using Clock = std::chrono::steady_clock;

Tasks::Tasks(int64_t count, const Execution& execution)
    : count_(count),
      execution_(execution),
      caller_(std::this_thread::get_id()),
      last_check_(Clock::now()) {}

bool Tasks::next(int64_t& task) {
  task = next_.fetch_add(1, std::memory_order_relaxed);
  if (task >= count_) return false;
  if (task > 0 && execution_.check_interrupt && std::this_thread::get_id() == caller_) {
    const auto now = Clock::now();
    if (now - last_check_ > std::chrono::milliseconds(100)) {
      execution_.check_interrupt();
      last_check_ = now;
    }
  }
  return true;
}

void Tasks::run(const std::function<void()>& worker) {
  if (count_ == 0) return;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto guarded = [&] {
    try {
      worker();
    } catch (...) {
      next_.store(count_);
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  const int64_t wanted = lesser<int64_t>(execution_.threads, count_) - 1;
  std::vector<std::thread> helpers;
  helpers.reserve(wanted);
  try {
    for (int64_t i = 0; i < wanted; ++i) helpers.emplace_back(guarded);
  } catch (const std::system_error&) {
    // The process may have no more threads. Those that started share the work.
  }
  guarded();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

int available_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return greater(int(std::thread::hardware_concurrency()), 1);
}

}  // namespace wlpeaks::cpu
