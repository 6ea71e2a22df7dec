#include "cpu/api.hpp"

#include <algorithm>
#include <cstring>

namespace wlpeaks::cpu {
namespace {

// A task is long enough to repay starting a thread, and short enough to balance and interrupt.
constexpr int64_t kTaskPixels = 1 << 19;

Partition partition(int64_t results, int rows, int64_t row_pixels) {
  if (rows == 0 || row_pixels == 0) return {0, rows, 1, 1, rows};
  const int per_band = int(std::clamp<int64_t>(kTaskPixels / row_pixels, lesser(rows, 64), rows));
  const int bands = ceil_div(rows, per_band), even = ceil_div(rows, bands);
  const int64_t per_task = greater<int64_t>(kTaskPixels / (rows * (row_pixels + 32)), 1);
  return {results, rows, per_task, ceil_div(rows, even), even};
}

template <class Worker>
void run(int64_t count, const Execution& execution, Worker worker) {
  Tasks tasks(count, execution);
  const Kernels& chosen = kernels();
  tasks.run([&] { worker(chosen, tasks); });
}

}  // namespace

BitPlaces::BitPlaces() {
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    if (bits & bits << 1) continue;
    int count = 0;
    for (uint32_t rest = bits; rest; rest &= rest - 1, ++count) {
      of_16[bits][count] = uint8_t(__builtin_ctz(rest));
      if (bits < 256) of_8[bits][count] = of_16[bits][count];
    }
    if (bits < 256) count_of_8[bits] = uint8_t(count);
  }
}

const BitPlaces kBitPlaces;

bool next_task(Tasks& tasks, int64_t& task) { return tasks.next(task); }

CatalogueParts::CatalogueParts(int64_t tasks, int columns)
    : columns_(columns), parts_(tasks * columns) {}

void CatalogueParts::append(int64_t task, int column, const void* data, int64_t bytes) {
  parts_[task * columns_ + column].append(static_cast<const char*>(data), bytes);
}

int64_t CatalogueParts::bytes(int column) const {
  int64_t total = 0;
  for (size_t i = column; i < parts_.size(); i += columns_) total += parts_[i].size();
  return total;
}

void CatalogueParts::copy_column(int column, void* to) const {
  char* next = static_cast<char*>(to);
  for (size_t i = column; i < parts_.size(); i += columns_) {
    next = std::copy(parts_[i].begin(), parts_[i].end(), next);
  }
}

void count_peaks(const Search& search, int64_t* counts, const Execution& execution) {
  std::fill_n(counts, search.results() * search.row_length(), 0);
  const Partition parts = partition(search.results(), search.maps.ny, search.maps.nx);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.count(search, parts, tasks, counts); });
}

CatalogueParts find_peaks(const Search& search, const Execution& execution) {
  const Partition parts = partition(1, search.maps.ny, search.maps.nx);
  CatalogueParts catalogue(parts.tasks(), 2 + search.n_measures);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.catalogue(search, parts, tasks, catalogue); });
  return catalogue;
}

void degrade(const Maps& maps, int factor, void* out, const Execution& execution) {
  if (maps.nx < factor) return;
  const Partition parts = partition(maps.count, maps.ny / factor, int64_t(maps.nx) * factor);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.degrade(maps, factor, parts, tasks, out); });
}

void add_noise(const Maps& maps, const Noise& noise, void* out, const Execution& execution) {
  const Partition parts = partition(noise.count, maps.ny, maps.nx);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.add_noise(maps, noise, parts, tasks, out); });
}

void centre(const Centring& job, void* out, int64_t* areas, const Execution& execution) {
  std::fill_n(areas, job.results(), 0);
  std::vector<RunTotal> totals(job.results() * job.runs());
  const Partition parts = partition(job.results(), job.runs(), kMeanRun);
  const auto pass = [&](bool sums, bool subtracts) {
    run(parts.tasks(), execution, [&](const Kernels& k, Tasks& tasks) {
      k.centre(job, {sums, subtracts, out, totals.data(), areas}, parts, tasks);
    });
  };
  pass(true, parts.bands == 1);
  if (parts.bands > 1) pass(false, true);
}

void smooth(const Maps& maps, const Smoothing& smoothing, const Weights& weights, void* out,
            const Execution& execution) {
  const Partition parts = partition(maps.count, maps.ny, maps.nx);
  run(parts.tasks(), execution, [&](const Kernels& k, Tasks& tasks) {
    k.smooth(maps, smoothing, weights, parts, tasks, out);
  });
}

void disc_means(const Maps& maps, const Disc& disc, void* out, const Execution& execution) {
  const Partition parts = partition(maps.count, maps.ny, maps.nx);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.disc_means(maps, disc, parts, tasks, out); });
}

// The bands are added in order, so the threads change no bit.
void tally(const LevelJob& job, double* out, const Execution& execution) {
  Partition parts = partition(job.maps.count, job.maps.ny, job.maps.nx);
  if (job.tallied == Tallied::components) parts.bands = 1, parts.rows_per_band = parts.rows;
  const int64_t length = job.row_length();
  std::vector<double> bands(parts.results * parts.bands * length);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.tally(job, parts, tasks, bands.data()); });
  std::fill_n(out, job.maps.count * length, 0);
  for (int64_t band = 0; band < parts.results * parts.bands; ++band) {
    double* row = out + band / parts.bands * length;
    for (int64_t i = 0; i < length; ++i) row[i] += bands[band * length + i];
  }
}

void power_sums(const Maps& maps, PowerSums* out, const Execution& execution) {
  const Partition parts = partition(maps.count, runs_of(maps), kMeanRun);
  run(parts.tasks(), execution,
      [&](const Kernels& k, Tasks& tasks) { k.power_sums(maps, parts, tasks, out); });
}

void chi2(const Chi2Job& job, const Execution& execution) {
  run(ceil_div<int64_t>(job.count, kChi2RowsPerTask), execution,
      [&](const Kernels& k, Tasks& tasks) { k.chi2(job, tasks); });
}

}  // namespace wlpeaks::cpu
