// The worker that compares data vectors with every template, one data vector in each lane.
#pragma once

#include "core/chi2.hpp"
#include "cpu/buffer.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

class Chi2Block {
 public:
  static constexpr int kVectors = 4, kRows = kVectors * kLanes<double>;

  explicit Chi2Block(const Chi2Job& job)
      : job_(job), data_(job.bins * kVectors), residuals_(job.bins * kVectors) {}

  void compare(int64_t first) {
    const int rows = int(lesser<int64_t>(kRows, job_.count - first)), bins = job_.bins;
    for (int r = 0; r < kRows; ++r) {
      const double* row = job_.data + (first + lesser(r, rows - 1)) * bins;
      for (int j = 0; j < bins; ++j) data_[j * kVectors + r / kWidth][r % kWidth] = row[j];
    }
    Doubles lowest[kVectors] = {}, best[kVectors] = {}, chi2[kVectors];
    for (int t = 0; t < job_.templates; ++t) {
      against(t, chi2);
      for (int n = 0; n < kVectors; ++n) {
        if (t == 0) lowest[n] = chi2[n];
        best[n] = chi2[n] < lowest[n] ? broadcast(double(t)) : best[n];
        lowest[n] = chi2[n] < lowest[n] ? chi2[n] : lowest[n];
      }
      for (int r = 0; job_.all && r < rows; ++r) {
        job_.all[(first + r) * job_.templates + t] = chi2[r / kWidth][r % kWidth];
      }
    }
    for (int r = 0; r < rows; ++r) {
      job_.lowest[first + r] = lowest[r / kWidth][r % kWidth];
      job_.best[first + r] = int64_t(best[r / kWidth][r % kWidth]);
    }
  }

 private:
  static constexpr int kWidth = kLanes<double>;

  WLP_NOINLINE void against(int64_t t, Doubles (&result)[kVectors]) {
    const int bins = job_.bins;
    const double* mean = job_.means + t * bins;
    const Doubles* data = data_;
    Doubles* residuals = residuals_;
    for (int j = 0; j < bins; ++j) {
      const double centre = mean[j];
      WLP_UNROLL
      for (int n = 0; n < kVectors; ++n) {
        residuals[j * kVectors + n] = data[j * kVectors + n] - centre;
      }
    }
    Doubles chi2[kVectors];
    whitened_norms(
        job_.factors + t * bins * bins, bins,
        [=](int64_t j, int n) { return residuals[j * kVectors + n]; }, chi2);
    WLP_UNROLL
    for (int n = 0; n < kVectors; ++n) result[n] = chi2[n];
  }

  const Chi2Job& job_;
  Buffer<Doubles> data_, residuals_;
};

inline void chi2_worker(const Chi2Job& job, cpu::Tasks& tasks) {
  static_assert(cpu::kChi2RowsPerTask % Chi2Block::kRows == 0);
  Chi2Block block(job);
  for (int64_t task; cpu::next_task(tasks, task);) {
    const int64_t first = task * cpu::kChi2RowsPerTask;
    const int64_t end = lesser(first + cpu::kChi2RowsPerTask, job.count);
    for (int64_t row = first; row < end; row += Chi2Block::kRows) block.compare(row);
  }
}

}  // namespace wlpeaks::WLP_ISA
