// One thread's histogram of one measure.
#pragma once

#include "core/bins.hpp"
#include "core/jobs.hpp"
#include "cpu/buffer.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Histogram {
 public:
  void prepare(const Search& search, const Measure& measure) {
    const T* table = static_cast<const T*>(search.table);
    thresholds_ = table + measure.thresholds_at;
    bins_ = measure.bins;
    if (measure.against) {
      second_thresholds_ = table + search.measures[measure.against].thresholds_at;
      second_bins_ = search.measures[measure.against].bins;
    }
    // Comparing a vector with every threshold beats searching, up to about this many.
    by_comparing_ = !measure.against && bins_ <= 10 * kLanes<T>;
    by_comparing_ ? reached_.allocate_once(bins_ + 1) : slots_.allocate_once(cells() + 2);
    reset();
  }

  void add_pairs(const T* first, const T* second, int count) {
    for (int i = 0; i < count; i += 8) {
      int rows[8], cols[8];
      find_bins<8>(first + i, thresholds_, bins_, rows);
      find_bins<8>(second + i, second_thresholds_, second_bins_, cols);
      for (int j = 0; j < 8; ++j) ++slots_[1 + joint_cell(rows[j], bins_, cols[j], second_bins_)];
    }
  }

  // The values are padded with NaN to a multiple of four vectors.
  void add(const T* values, int count) {
    by_comparing_ ? compare(values, count) : search(values, count);
  }

  // Calls emit(bin, count) for every bin, and empties the histogram.
  template <class Emit>
  void drain(Emit emit) {
    int64_t from = by_comparing_ ? total(reached_[0]) : 0;
    for (int bin = 0; bin < cells(); ++bin) {
      const int64_t beyond = by_comparing_ ? total(reached_[bin + 1]) : 0;
      emit(bin, by_comparing_ ? from - beyond : slots_[bin + 1]);
      from = beyond;
    }
    reset();
  }

 private:
  using Tally = Indices<T>;

  int cells() const { return bins_ * second_bins_; }

  void reset() {
    by_comparing_ ? clear<Tally>(reached_, bins_ + 1) : clear<int32_t>(slots_, cells() + 2);
  }

  static int64_t total(Tally tally) {
    auto sum = tally[0];
    for (int i = 1; i < kLanes<T>; ++i) sum += tally[i];
    return sum;
  }

  template <int N>
  WLP_INLINE void compare_with(int first, const T* values, int count) {
    Vector<T> threshold[N];
    Tally tally[N];
    WLP_UNROLL
    for (int k = 0; k < N; ++k) {
      threshold[k] = broadcast(thresholds_[first + k]);
      tally[k] = reached_[first + k];
    }
    for (int i = 0; i < count; i += kLanes<T>) {
      const Vector<T> value = load(values + i);
      WLP_UNROLL
      for (int k = 0; k < N; ++k) tally[k] = counted(tally[k], value, threshold[k]);
    }
    WLP_UNROLL
    for (int k = 0; k < N; ++k) reached_[first + k] = tally[k];
  }

  WLP_NOINLINE void compare(const T* values, int count) {
    int k = 0;
    for (; k + 6 <= bins_ + 1; k += 6) compare_with<6>(k, values, count);
    for (; k + 2 <= bins_ + 1; k += 2) compare_with<2>(k, values, count);
    if (k <= bins_) compare_with<1>(k, values, count);
  }

  void search(const T* values, int count) {
    for (int i = 0; i < count; i += 8) {
      int found[8];
      find_bins<8>(values + i, thresholds_, bins_, found);
      for (int bin : found) ++slots_[bin + 1];
    }
  }

  const T *thresholds_ = nullptr, *second_thresholds_ = nullptr;
  int bins_ = 0, second_bins_ = 1;
  bool by_comparing_ = true;
  Buffer<Tally> reached_;  // Per lane, how many values reached each threshold.
  Buffer<int32_t> slots_;  // Below the bins, each bin, and above them.
};

}  // namespace wlpeaks::WLP_ISA
