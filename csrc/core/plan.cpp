#include "core/plan.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

namespace wlpeaks {
namespace {

struct Named {
  const char* name;
  Kind kind;
  Reach reach;
};

constexpr Named kNamed[] = {
    {"height", Kind::height, {}},         {"laplace1", Kind::laplace1, {}},
    {"laplace2", Kind::laplace2, {}},     {"roberts", Kind::roberts, {}},
    {"sobel", Kind::sobel, {2, 2, 2, 2}}, {"sobel_published", Kind::sobel_published, {2, 8, 2, 8}},
};

template <class T>
void append_thresholds(std::vector<T>& table, const double* edges, int64_t count) {
  table.reserve(table.size() + count);
  for (int64_t i = 0; i + 1 < count; ++i) table.push_back(round_up<T>(edges[i]));
  // The last bin is closed. Nothing lies above an infinite edge, and nothing reaches NaN.
  const double last = edges[count - 1];
  table.push_back(std::isinf(last) ? not_a_number<T>()
                                   : round_up<T>(std::nextafter(last, HUGE_VAL)));
}

void check_bins(int64_t total) {
  if (total > kMaxBins) {
    throw std::invalid_argument("one pass takes at most " + std::to_string(kMaxBins) + " bins");
  }
}

}  // namespace

template <class T>
T round_up(double edge) {
  using Limits = std::numeric_limits<T>;
  if (std::isinf(edge)) return T(edge);
  if (edge > Limits::max()) return Limits::infinity();
  if (edge < Limits::lowest()) return Limits::lowest();
  const T nearest = T(edge);
  return nearest < edge ? std::nextafter(nearest, Limits::infinity()) : nearest;
}

template float round_up(double);
template double round_up(double);

std::vector<std::string> measure_names() {
  std::vector<std::string> names;
  for (const Named& named : kNamed) names.push_back(named.name);
  return names;
}

void Plan::add(const Measure& measure) {
  if (n_measures_ == kMaxMeasures) {
    throw std::invalid_argument("one pass takes at most " + std::to_string(kMaxMeasures) +
                                " measures");
  }
  measures_.insert(measures_.begin() + n_measures_++, measure);
  for (Measure& earlier : measures_) earlier.against += earlier.against != 0;
}

void Plan::add_named(const std::string& name) {
  for (const Named& named : kNamed) {
    if (name == named.name) return add({named.kind, named.reach});
  }
  std::string known;
  for (const Named& named : kNamed) known += std::string(named.name) + ", ";
  throw std::invalid_argument("unknown measure '" + name + "'; choose " + known +
                              "or an odd-sized kernel");
}

void Plan::add_kernel(const double* weights, int64_t rows, int64_t cols) {
  if (rows % 2 == 0 || cols % 2 == 0 || rows > kMaxKernelSide || cols > kMaxKernelSide) {
    throw std::invalid_argument("a kernel's sides must be odd and at most " +
                                std::to_string(kMaxKernelSide) + ", not " + std::to_string(rows) +
                                " x " + std::to_string(cols));
  }
  const int tall = greater(int(rows) / 2, 1), wide = greater(int(cols) / 2, 1);
  add({Kind::kernel, {tall, tall, wide, wide}, int(rows), int(cols), table_size()});
  for (int64_t i = 0; i < rows * cols; ++i) {
    if (!(std::abs(weights[i]) <= std::numeric_limits<float>::max())) {
      throw std::invalid_argument("a kernel's weights must be finite");
    }
    is_double_ ? doubles_.push_back(weights[i]) : floats_.push_back(float(weights[i]));
  }
}

void Plan::bin_last(const double* edges, int64_t count) {
  if (count < 2) throw std::invalid_argument("bins needs at least two edges");
  check_bins(total_bins_ + count - 1);
  for (int64_t i = 1; i < count; ++i) {
    if (!(edges[i] > edges[i - 1])) {
      throw std::invalid_argument("bin edges must be strictly increasing, with no NaN, but edge " +
                                  std::to_string(i) + " is not above the one before it");
    }
  }
  Measure& measure = measures_[n_measures_ - 1];
  measure.bins = int(count - 1);
  measure.thresholds_at = table_size();
  measure.counts_at = total_bins_;
  total_bins_ += measure.bins;
  is_double_ ? append_thresholds(doubles_, edges, count) : append_thresholds(floats_, edges, count);
}

void Plan::join_last_two() {
  const Measure& second = measures_[--n_measures_];
  Measure& first = measures_[n_measures_ - 1];
  first.against = n_measures_;
  first.reach = first.reach.joined(second.reach);
  check_bins(first.counts_at + int64_t(first.bins) * second.bins);
  total_bins_ = first.counts_at + first.bins * second.bins;
}

void Plan::negate_last() {
  Measure& last = measures_[n_measures_ - 1];
  last.minima = true;
  if (last.against) measures_[last.against].minima = true;
}

Search Plan::search(const Maps& maps, const Noise& noise, bool periodic) const {
  if (measures_.empty()) throw std::invalid_argument("give at least one measure");
  Search search;
  search.maps = maps;
  search.noise = noise;
  search.periodic = periodic;
  search.measures = measures_.data();
  search.n_measures = n_measures_;
  search.n_second_axes = int(measures_.size()) - n_measures_;
  search.table = is_double_ ? static_cast<const void*>(doubles_.data()) : floats_.data();
  search.table_size = table_size();
  search.total_bins = total_bins_;
  for (const Measure& measure : measures_) {
    search.reach = search.reach.joined(measure.reach);
    search.has_minima |= measure.minima;
  }
  return search;
}

}  // namespace wlpeaks
