// The workers of a LevelJob. Each band of a map has its own row of results.
#pragma once

#include "cpu/components.hpp"
#include "cpu/kernels.hpp"

namespace wlpeaks::WLP_ISA {

// Sums in float64. Pixel i goes to copy i % 8, so that every instruction set rounds alike.
template <class T, class Level>
class Magnitudes {
 public:
  explicit Magnitudes(int levels) : levels_(levels), sums_(size()) { clear<double>(sums_, size()); }

  WLP_NOINLINE void add(const T* pixels, const Level* levels, int count) {
    double* sums = sums_;
    const auto add_one = [&](int i, int copy) {
      sums[levels[i] * kCopies + copy] += __builtin_fabs(pixels[i]);
    };
    int i = 0;
    for (; i + kCopies <= count; i += kCopies) {
      WLP_UNROLL
      for (int j = 0; j < kCopies; ++j) add_one(i + j, j);
    }
    for (; i < count; ++i) add_one(i, i % kCopies);
    const Level outside = Level(levels_);
    std::uint16_t valid = 0;
    for (i = 0; i < count; ++i) valid += levels[i] != outside;
    area_ += valid;
  }

  void drain(double* out) {
    for (int level = 0; level < levels_; ++level) {
      out[level] = 0;
      for (int j = 0; j < kCopies; ++j) out[level] += sums_[level * kCopies + j];
    }
    out[levels_] = double(area_);
    area_ = 0;
    clear<double>(sums_, size());
  }

 private:
  static constexpr int kCopies = 8;
  int size() const { return (levels_ + 1) * kCopies; }
  const int levels_;
  Buffer<double> sums_;
  int64_t area_ = 0;
};

template <class T, class Level>
class Tallier {
 public:
  Tallier(const LevelJob& job, const cpu::Partition& parts, cpu::Tasks& tasks, double* out)
      : job_(job), parts_(parts), tasks_(tasks), out_(out), outside_(Level(job.levels())) {}

  void run() {
    switch (job_.tallied) {
      case Tallied::pixels: return pixels();
      case Tallied::magnitudes: return magnitudes();
      case Tallied::cells: return cells();
      case Tallied::components: return components();
    }
  }

 private:
  template <class Visit>
  void each_band(Visit visit) {
    for (int64_t task; cpu::next_task(tasks_, task);) {
      parts_.each(task, [&](int64_t map, int first_row, int end_row) {
        const int64_t band = map * parts_.bands + first_row / parts_.rows_per_band;
        visit(map, first_row, end_row, out_ + band * job_.row_length());
      });
    }
  }

  // Calls add(pixels, levels, count) on runs of each band, and then drains the tally.
  template <class Tally, class Add>
  void each_run(Tally& tally, Add add) {
    constexpr int run = LevelCounts<Level>::kMostAtOnce;
    static_assert(run <= Leveller<T, Level>::kRun);
    Leveller<T, Level> leveller(job_);
    Buffer<Level> levels(run);
    each_band([&](int64_t map, int64_t first_row, int64_t end_row, double* out) {
      leveller.select(map);
      for (int64_t at = first_row * job_.maps.nx, end = end_row * job_.maps.nx; at < end;
           at += run) {
        const int count = int(lesser<int64_t>(run, end - at));
        add(leveller.read(at, count, outside_, levels), levels, count);
      }
      tally.drain(out);
    });
  }

  void pixels() {
    LevelCounts<Level> counts;
    counts.prepare(job_.levels());
    each_run(counts, [&](const T*, Level* levels, int count) { counts.add(levels, count); });
  }

  void magnitudes() {
    Magnitudes<T, Level> sums(job_.levels());
    each_run(sums, [&](const T* x, Level* levels, int count) { sums.add(x, levels, count); });
  }

  void cells() {
    LevelImage<T, Level> image(job_, parts_.rows_per_band + 1);
    CellCounts<Level> counts(job_.levels());
    each_band([&](int64_t map, int first_row, int end_row, double* out) {
      const Level* levels = image.read(map, first_row, end_row + 1, job_.periodic, outside_);
      counts.count(levels, end_row - first_row, image.stride, out);
    });
  }

  // A band is a whole map.
  void components() {
    const int ny = job_.maps.ny;
    LevelImage<T, Level> image(job_, ny + 2);
    CellCounts<Level> counts(job_.levels());
    Components<Level> parts(job_.maps, job_.levels());
    each_band([&](int64_t map, int, int, double* out) {
      const Level* levels = image.read(map, -1, ny + 1, false, 0);
      parts.sweep(levels, job_.periodic, out + kCellPlanes * job_.levels());
      if (job_.periodic) levels = image.read(map, 0, ny + 1, true, 0);
      counts.count(levels, ny + !job_.periodic, image.stride, out);
    });
  }

  const LevelJob& job_;
  const cpu::Partition& parts_;
  cpu::Tasks& tasks_;
  double* const out_;
  const Level outside_;
};

template <class T>
void tally_worker(const LevelJob& job, const cpu::Partition& parts, cpu::Tasks& tasks,
                  double* out) {
  job.levels() <= 255 ? Tallier<T, uint8_t>(job, parts, tasks, out).run()
                      : Tallier<T, uint32_t>(job, parts, tasks, out).run();
}

}  // namespace wlpeaks::WLP_ISA
