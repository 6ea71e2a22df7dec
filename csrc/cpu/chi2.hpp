// The worker that compares data vectors with every template, one data vector in each lane.
#pragma once

#include "core/chi2.hpp"
#include "cpu/buffer.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

class Chi2Task {
 public:
  explicit Chi2Task(const Chi2Job& job)
      : job_(job), data_(int64_t(job.bins) * kVectors * kBlocks), residuals_(job.bins * kVectors) {}

  // Every block of the task meets a template while its factor is in cache.
  void compare(int64_t first) {
    const int rows = int(lesser<int64_t>(cpu::kChi2RowsPerTask, job_.count - first));
    const int bins = job_.bins, blocks = ceil_div(rows, kRows);
    for (int r = 0; r < blocks * kRows; ++r) {
      const double* row = job_.data + (first + lesser(r, rows - 1)) * bins;
      Doubles* column = block(r / kRows) + r % kRows / kWidth;
      for (int j = 0; j < bins; ++j) column[j * kVectors][r % kWidth] = row[j];
    }
    Doubles lowest[kBlocks * kVectors] = {}, best[kBlocks * kVectors] = {},
                             chi2[kBlocks * kVectors];
    for (int t = 0; t < job_.templates; ++t) {
      for (int b = 0; b < blocks; ++b) against(t, block(b), chi2 + b * kVectors);
      for (int n = 0; n < blocks * kVectors; ++n) {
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
  static constexpr int kWidth = kLanes<double>, kVectors = 4, kRows = kVectors * kWidth;
  static constexpr int kBlocks = cpu::kChi2RowsPerTask / kRows;

  Doubles* block(int64_t b) const { return data_ + b * job_.bins * kVectors; }

  WLP_NOINLINE void against(int64_t t, const Doubles* data, Doubles* result) {
    const int bins = job_.bins;
    const double* mean = job_.means + t * bins;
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
  Chi2Task worker(job);
  for (int64_t task; cpu::next_task(tasks, task);) worker.compare(task * cpu::kChi2RowsPerTask);
}

}  // namespace wlpeaks::WLP_ISA
