// Chooses among the compiled instruction sets at run time.
#include <atomic>
#include <stdexcept>

#include "cpu/kernels.hpp"

namespace wlpeaks {
namespace baseline {
extern const cpu::Kernels kKernels;
}
namespace avx2 {
extern const cpu::Kernels kKernels;
}
namespace avx512 {
extern const cpu::Kernels kKernels;
}
}  // namespace wlpeaks

namespace wlpeaks::cpu {
namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

#ifdef __x86_64__
constexpr const Kernels* kTables[] = {&baseline::kKernels, &avx2::kKernels, &avx512::kKernels};

// These built-ins also check that the operating system saves the wide registers.
int highest_level() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt")) {
    return 0;
  }
#ifndef WLP_EMULATED_INTRINSICS
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return 1;
  }
#endif
  return 2;
}
#else
constexpr const Kernels* kTables[] = {&baseline::kKernels};

int highest_level() { return 0; }
#endif

std::atomic<int> level{highest_level()};

}  // namespace

std::vector<std::string> instruction_sets() { return {kNames, kNames + highest_level() + 1}; }

void cap_instruction_set(const std::string& cap) {
  for (int i = 0; i < 3; ++i) {
    if (cap == kNames[i]) return level.store(lesser(i, highest_level()));
  }
  throw std::invalid_argument("WLPEAKS_SIMD must be baseline, avx2 or avx512, not '" + cap + "'");
}

std::string instruction_set() { return kNames[level.load()]; }

const Kernels& kernels() { return *kTables[level.load()]; }

}  // namespace wlpeaks::cpu
