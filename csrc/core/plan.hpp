// Checks the measures and bin edges of a search, and lays them out for the kernels.
#pragma once

#include <string>
#include <vector>

#include "core/jobs.hpp"

namespace wlpeaks {

std::vector<std::string> measure_names();

// The least T that is not below the edge: for any x of type T, x >= edge exactly when x >= this.
template <class T>
T round_up(double edge);

class Plan {
 public:
  explicit Plan(bool is_double) : is_double_(is_double) {}

  // These throw std::invalid_argument with a message for the user.
  void add_named(const std::string& name);
  void add_kernel(const double* weights, int64_t rows, int64_t cols);
  void bin_last(const double* edges, int64_t count);
  // Makes the last measure the second axis of the histogram before it.
  void join_last_two();
  // Makes the last histogram one of minus the map.
  void negate_last();

  // The search points into this plan, which must outlive it.
  Search search(const Maps& maps, const Noise& noise, bool periodic) const;

 private:
  void add(const Measure& measure);
  int table_size() const { return int(is_double_ ? doubles_.size() : floats_.size()); }

  bool is_double_;
  std::vector<Measure> measures_;  // Second axes are kept at the end.
  int n_measures_ = 0;
  std::vector<float> floats_;
  std::vector<double> doubles_;
  int total_bins_ = 0;
};

}  // namespace wlpeaks
