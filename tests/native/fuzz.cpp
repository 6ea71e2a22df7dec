// Turns bytes into a job for each CPU kernel, and requires every instruction set to agree.
// Built with -DWLP_LIBFUZZER it is a libFuzzer target. Otherwise it runs seeded cases and prints a
// digest of the results, which must be the same on every architecture and compiler.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "core/plan.hpp"
#include "cpu/api.hpp"

using namespace wlpeaks;

namespace {

struct Choices {
  const uint8_t *next, *end;
  int operator()(int below) { return next < end ? *next++ % below : 0; }
};

struct Digest {
  uint64_t value = 0xCBF29CE484222325u;

  template <class T>
  void add(const std::vector<T>& items) {
    for (T item : items) {
      const uint64_t bits = item == item ? bit_cast<uint64_t>(double(item)) : 1;
      value = (value ^ bits ^ bits >> 32) * 0x100000001B3u;
    }
  }
};

template <class T>
T odd_value(Choices& choose) {
  const T values[] = {
      not_a_number<T>(), T(HUGE_VAL), T(-HUGE_VAL), T(-1.6375e30), T(3e38), T(1e-42), 0, 7};
  return values[choose(8)];
}

Plan make_plan(Choices& choose, bool is_double, int count) {
  const char* names[] = {"height", "laplace1", "laplace2", "roberts", "sobel", "sobel_published"};
  Plan plan(is_double);
  for (int m = 0; m < count; ++m) {
    if (const int kind = choose(7); kind < 6) {
      plan.add_named(names[kind]);
    } else {
      const int rows = 2 * choose(choose(4) ? 4 : 32) + 1,
                cols = 2 * choose(choose(4) ? 4 : 32) + 1;
      std::vector<double> weights(rows * cols, 0.1);
      plan.add_kernel(weights.data(), rows, cols);
    }
    std::vector<double> edges{choose(2) ? -1 : -HUGE_VAL, 0};
    for (int i = choose(256); i > 0; --i) edges.push_back(edges.back() + 0.03);
    plan.bin_last(edges.data(), edges.size());
    if (m == 1 && choose(2)) plan.join_last_two();
    if (!choose(3)) plan.negate_last();
  }
  return plan;
}

template <class T>
uint64_t run(Choices choose) {
  Maps maps;
  maps.is_double = sizeof(T) == 8;
  maps.count = 1 + choose(3);
  maps.ny = choose(100);
  maps.nx = choose(256) * (choose(16) ? 1 : 9);
  maps.byte_swapped = choose(8) == 1;
  std::mt19937 random(choose(256));
  const int levels = 2 + choose(256);
  const int64_t size = maps.count * maps.pixels();
  std::vector<T> pixels(size);
  for (T& pixel : pixels) pixel = T(random() % levels) / T(levels);
  for (int i = size ? choose(6) : 0; i > 0; --i) pixels[random() % size] = odd_value<T>(choose);
  maps.data = pixels.data();
  maps.mask_stride = choose(2) * maps.pixels();
  std::vector<uint8_t> mask(maps.mask_stride ? size : maps.pixels());
  for (uint8_t& observed : mask) observed = random() % 300 != 0;
  if (choose(2)) maps.mask = mask.data();

  const Draw draws[] = {{uint32_t(maps.count - 1), 1, 2, 3}, {0, 4, 5, 6}};
  const Noise noise{draws, 2, 7, 0.1};
  const cpu::Execution execution{1 + choose(3), {}};
  const bool periodic = choose(2);
  const Plan plan = make_plan(choose, maps.is_double, 1 + choose(3));
  Digest digest;

  const std::vector<T> taps(1 + choose(24), T(0.3));
  const Smoothing smoothing{taps.data(), int(taps.size()) - 1, periodic};
  const std::vector<float> weights(maps.pixels() + Weights::kSlack, 1.5f);

  Search search = plan.search(maps, choose(2) ? noise : Noise{}, periodic);
  if (choose(2)) search.smoothing = &smoothing;
  if (choose(2)) search.weights = {weights.data(), choose(9), choose(100)};
  std::vector<int64_t> counts(search.results() * search.row_length());
  cpu::count_peaks(search, counts.data(), execution);
  digest.add(counts);

  const cpu::CatalogueParts catalogue = cpu::find_peaks(plan.search(maps, {}, periodic), execution);
  std::vector<T> out(catalogue.bytes(2) / sizeof(T));
  catalogue.copy_column(2, out.data());
  digest.add(out);

  const int factor = 1 + choose(20);
  out = std::vector<T>(maps.count * (maps.ny / factor) * (maps.nx / factor));
  cpu::degrade(maps, factor, out.data(), execution);
  digest.add(out);

  out = std::vector<T>(noise.count * maps.pixels());
  cpu::add_noise(maps, noise, out.data(), execution);
  digest.add(out);

  std::vector<int64_t> areas(noise.count);
  cpu::centre({maps, {draws, 2, 7, 0.1, weights.data(), 1}, 0}, out.data(), areas.data(),
              execution);
  digest.add(out);
  digest.add(areas);

  out = std::vector<T>(size);
  cpu::smooth(maps, smoothing, search.weights, out.data(), execution);
  digest.add(out);

  std::vector<int32_t> heights(1 + choose(12));
  for (int i = 0, radius = int(heights.size()) - 1; i <= radius; ++i)
    heights[i] = radius - i * i / (radius + 1);
  cpu::disc_means(maps, {heights.data(), heights[0], periodic}, out.data(), execution);
  digest.add(out);

  std::vector<T> thresholds(choose(2) ? 1 + choose(40) : 200 + choose(200));
  for (size_t i = 0; i < thresholds.size(); ++i) thresholds[i] = T(i) * levels / thresholds.size();
  const LevelJob job{maps, thresholds.data(), int(thresholds.size()), Tallied(choose(4)), periodic};
  std::vector<double> tallies(maps.count * job.row_length());
  cpu::tally(job, tallies.data(), execution);
  digest.add(tallies);

  std::vector<PowerSums> sums(maps.count * runs_of(maps));
  cpu::power_sums(maps, sums.data(), execution);
  for (const PowerSums& run : sums) digest.add(std::vector<double>(run.sums, run.sums + 5));

  const bool is_real = choose(2);
  const int length = (1 + choose(127)) * (1 + choose(12));
  const int columns = lesser(maps.nx / (is_real ? 1 : 2), length);
  for (T& pixel : pixels) pixel = T(random() % levels);
  const cpu::Plane in{pixels.data(), maps.is_double, is_real, maps.ny, columns, maps.nx};
  const cpu::ScratchPlane modes(cpu::complex_plane(maps.is_double, 1 + choose(length), maps.ny));
  cpu::FourierAxis(length).transform(in, modes, choose(2));
  for (int k = 0; k < modes.rows; ++k)
    digest.add(std::vector<T>(modes.row<T>(k), modes.row<T>(k) + 2 * maps.ny));

  const int bins = 1 + choose(9), templates = 1 + choose(5), rows = choose(70);
  std::vector<double> data(rows * bins), factors(templates * bins * bins), all(rows * templates),
      lowest(rows);
  std::vector<int64_t> best(rows);
  for (auto* values : {&data, &factors}) {
    for (double& value : *values) value = random() / 1e9;
  }
  cpu::chi2({data.data(), factors.data(), factors.data(), rows, templates, bins, all.data(),
             lowest.data(), best.data()},
            execution);
  digest.add(all);
  digest.add(best);
  return digest.value;
}

uint64_t agreed_digest(const uint8_t* bytes, size_t size) {
  Choices choose{bytes, bytes + size};
  const auto run_as = choose(2) ? run<double> : run<float>;
  std::vector<uint64_t> digests;
  for (const std::string& name : cpu::instruction_sets()) {
    cpu::cap_instruction_set(name);
    digests.push_back(run_as(choose));
    if (digests.back() != digests.front()) {
      std::fprintf(stderr, "%s disagrees with the baseline\n", name.c_str());
      std::abort();
    }
  }
  return digests.front();
}

}  // namespace

#ifdef WLP_LIBFUZZER
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  agreed_digest(bytes, size);
  return 0;
}
#else
int main(int argc, char** argv) {
  std::mt19937 random(1);
  uint64_t digest = 0;
  for (int cases = argc > 1 ? std::atoi(argv[1]) : 300; cases > 0; --cases) {
    uint8_t bytes[96];
    for (uint8_t& byte : bytes) byte = uint8_t(random());
    digest = digest * 31 + agreed_digest(bytes, sizeof bytes);
  }
  std::printf("%016llx\n", static_cast<unsigned long long>(digest));
}
#endif
