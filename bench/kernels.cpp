// The CPU kernels alone, on one core and each instruction set, over maps that exceed the cache.
#include <benchmark/benchmark.h>

#include "core/plan.hpp"
#include "cpu/api.hpp"

using namespace wlpeaks;

namespace {

constexpr int kSide = 1024, kMaps = 48;

// Lightly smoothed noise, with peaks on about 7% of the pixels.
template <class T>
struct Batch {
  std::vector<T> pixels, out;
  std::vector<Draw> draws;
  Maps maps;

  Batch() : pixels(int64_t(kMaps) * kSide * kSide), out(pixels.size()) {
    for (uint32_t i = 0; i < kMaps; ++i) draws.push_back({i, 0, i, 0});
    maps = {pixels.data(), sizeof(T) == 8, false, kMaps, kSide, kSide};
    cpu::add_noise(maps, noise(), out.data(), {});
    Maps white = maps;
    white.data = out.data();
    const T taps[] = {1, T(0.27)};
    cpu::smooth(white, {taps, 1, true}, pixels.data(), {});
  }

  Noise noise() const { return {draws.data(), kMaps, 1, 0.02}; }
};

template <class T>
Batch<T>& shared_batch() {
  static Batch<T> batch;
  return batch;
}

template <class T, class Work>
void add(const std::string& name, Work work) {
  for (const std::string& set : cpu::instruction_sets()) {
    const std::string title = name + (sizeof(T) == 4 ? "/float32/" : "/float64/") + set;
    benchmark::RegisterBenchmark(title.c_str(), [=](benchmark::State& state) {
      Batch<T>& batch = shared_batch<T>();
      cpu::cap_instruction_set(set);
      while (state.KeepRunningBatch(kMaps)) work(batch);
      state.SetBytesProcessed(state.iterations() * kSide * kSide * sizeof(T));
    })->Unit(benchmark::kMicrosecond);
  }
}

template <class T>
void add_all() {
  for (std::string name : {"height", "laplace1", "roberts", "sobel", "sobel_published"}) {
    add<T>(name, [=](Batch<T>& batch) {
      double edges[23];
      for (int i = 0; i < 23; ++i) edges[i] = 0.01 * i;
      Plan plan(sizeof(T) == 8);
      plan.add_named(name);
      plan.bin_last(edges, 23);
      const Search search = plan.search(batch.maps, {}, false);
      std::vector<int64_t> counts(kMaps * search.row_length());
      cpu::count_peaks(search, counts.data(), {});
    });
  }
  add<T>("degrade", [](Batch<T>& b) { cpu::degrade(b.maps, 5, b.out.data(), {}); });
  add<T>("noise", [](Batch<T>& b) { cpu::add_noise(b.maps, b.noise(), b.out.data(), {}); });
  add<T>("smooth", [](Batch<T>& b) {
    const std::vector<T> taps(9, 1);
    cpu::smooth(b.maps, {taps.data(), 8, false}, b.out.data(), {});
  });
}

}  // namespace

int main(int argc, char** argv) {
  add_all<float>();
  add_all<double>();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
