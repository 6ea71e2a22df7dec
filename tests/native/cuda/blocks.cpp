// Runs a grid, one block at a time, with each of its threads as a fibre.
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <tuple>
#include <vector>

#include "cuda_pipeline.h"
#include "cuda_runtime.h"

thread_local dim3 threadIdx, blockIdx, gridDim;

namespace {

enum class State { kReady, kInWarpOperation, kAtBarrier, kDone };
constexpr size_t kStackBytes = 64 << 10;

struct Fibre {
  void* registers[5];
  std::unique_ptr<char[]> stack;
  State state;
  uint64_t offered;
  std::vector<std::tuple<void*, const void*, size_t>> copies;
};

struct Block {
  Fibre fibres[1024];
  void* scheduler[5];
  const std::function<void()>* body;
  std::vector<char> memory;
  uint64_t exchanged[32];
  bool any;
  unsigned blocks_run = 0;
};
thread_local std::unique_ptr<Block> block;

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "emulated GPU: %s\n", message);
  std::abort();
}

// swapcontext makes a system call each time, so it only starts a fibre; these switch afterwards.
#define UNWATCHED __attribute__((noinline, no_sanitize("address", "undefined")))
UNWATCHED void jump(void** to) { __builtin_longjmp(to, 1); }
UNWATCHED void switch_fibre(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void wait(State state, uint64_t offered) {
  Fibre& self = block->fibres[threadIdx.x];
  self.state = state;
  self.offered = offered;
  switch_fibre(self.registers, block->scheduler);
}

void fibre_main() {
  while (true) {
    wait(State::kDone, 0);
    (*block->body)();
  }
}

UNWATCHED void start(Fibre& fibre) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibre.stack.get(), 0, kStackBytes};
  makecontext(&context, fibre_main, 0);
  if (!__builtin_setjmp(block->scheduler)) setcontext(&context);
}

// Runs a warp until it ends or reaches a barrier, and says which.
State run_warp(unsigned first, bool backwards) {
  Fibre* lanes = block->fibres + first;
  while (true) {
    for (unsigned i = 0; i < 32; ++i) {
      threadIdx.x = first + (backwards ? 31 - i : i);
      switch_fibre(block->scheduler, block->fibres[threadIdx.x].registers);
    }
    for (int i = 0; i < 32; ++i) {
      if (lanes[i].state != lanes[0].state) fail("the lanes of a warp wait for different things");
      block->exchanged[i] = lanes[i].offered;
    }
    if (lanes[0].state != State::kInWarpOperation) return lanes[0].state;
  }
}

void run_block(unsigned threads) {
  const bool backwards = block->blocks_run++ % 2;
  const unsigned warps = threads / 32;
  for (unsigned ended = 0; ended == 0;) {
    for (unsigned i = 0; i < warps; ++i) {
      ended += run_warp(32 * (backwards ? warps - 1 - i : i), backwards) == State::kDone;
    }
    if (ended != 0 && ended != warps) fail("only some warps reached a barrier");
    block->any = false;
    for (unsigned i = 0; i < threads; ++i) block->any |= block->fibres[i].offered != 0;
  }
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body) {
  if (!block) block = std::make_unique<Block>();
  for (threadIdx.x = 0; threadIdx.x < config.blockDim.x; ++threadIdx.x) {
    Fibre& fibre = block->fibres[threadIdx.x];
    if (fibre.stack) continue;
    fibre.stack.reset(new char[kStackBytes]);
    start(fibre);
  }
  block->body = &body;
  // Fewer blocks than asked for, so that the kernels' loops over their work go round.
  gridDim.x = config.gridDim.x > 2 ? config.gridDim.x / 2 : config.gridDim.x;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    block->memory = std::vector<char>(config.dynamicSmemBytes, 0x4B);
    run_block(config.blockDim.x);
  }
}

char* block_memory() { return block->memory.data(); }

int __syncthreads_or(int predicate) {
  wait(State::kAtBarrier, predicate != 0);
  return block->any;
}

const uint64_t* exchange_in_warp(unsigned mask, uint64_t value) {
  if (mask != 0xFFFFFFFFu) fail("only whole warps are emulated");
  wait(State::kInWarpOperation, value);
  return block->exchanged;
}

void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) {
  if ((uintptr_t(to) | uintptr_t(from)) % bytes) fail("an asynchronous copy is not aligned");
  block->fibres[threadIdx.x].copies.emplace_back(to, from, bytes);
}

void __pipeline_wait_prior(size_t) {
  auto& copies = block->fibres[threadIdx.x].copies;
  for (const auto& [to, from, bytes] : copies) std::memcpy(to, from, bytes);
  copies.clear();
}
