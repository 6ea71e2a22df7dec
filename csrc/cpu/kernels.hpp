// The boundary between portable code and the kernels, which are compiled per instruction set.
// Each kernel is a worker: it takes tasks until none are left.
#pragma once

#include <string>
#include <vector>

#include "core/disc.hpp"
#include "core/jobs.hpp"
#include "core/levels.hpp"
#include "core/means.hpp"
#include "core/smoothing.hpp"
#include "cpu/fourier_plan.hpp"
#include "mocks/paint.hpp"

namespace wlpeaks::cpu {

class Tasks;
bool next_task(Tasks& tasks, int64_t& task);

// Cuts `results` maps of `rows` rows into tasks: several small maps, or a band of a large one.
struct Partition {
  int64_t results;
  int rows;
  int64_t results_per_task;
  int bands, rows_per_band;

  WLP_INLINE int64_t tasks() const { return ceil_div(results, results_per_task) * bands; }

  // Calls visit(result, first_row, end_row) for each part of the task.
  template <class Visit>
  WLP_INLINE void each(int64_t task, Visit visit) const {
    const int64_t first = task / bands * results_per_task;
    const int row = int(task % bands) * rows_per_band;
    for (int64_t i = first; i < lesser(first + results_per_task, results); ++i) {
      visit(i, row, lesser(row + rows_per_band, rows));
    }
  }
};

// Receives a catalogue in parts. Column 0 holds rows, 1 columns, and 2 + m measure m.
class CatalogueParts {
 public:
  explicit CatalogueParts(int64_t tasks, int columns);
  void append(int64_t task, int column, const void* data, int64_t bytes);
  int64_t bytes(int column) const;
  void copy_column(int column, void* to) const;

 private:
  int columns_;
  std::vector<std::string> parts_;
};

// Where the set bits are, for each pattern of 8 or 16 bits in which none are adjacent.
struct BitPlaces {
  BitPlaces();
  alignas(64) uint8_t of_16[1 << 16][8];
  uint32_t of_8[256][4];
  uint8_t count_of_8[256];
};
extern const BitPlaces kBitPlaces;

struct CentringPass {
  bool sums, subtracts;
  void* out;
  RunTotal* totals;
  int64_t* areas;
};

constexpr int kChi2RowsPerTask = 256;

struct Kernels {
  void (*count)(const Search&, const Partition&, Tasks&, int64_t* counts);
  void (*catalogue)(const Search&, const Partition&, Tasks&, CatalogueParts&);
  void (*degrade)(const Maps&, int factor, const Partition&, Tasks&, void* out);
  void (*add_noise)(const Maps&, const Noise&, const Partition&, Tasks&, void* out);
  void (*centre)(const Centring&, const CentringPass&, const Partition&, Tasks&);
  void (*smooth)(const Maps&, const Smoothing&, const Weights&, const Partition&, Tasks&,
                 void* out);
  void (*disc_means)(const Maps&, const Disc&, const Partition&, Tasks&, void* out);
  void (*tally)(const LevelJob&, const Partition&, Tasks&, double* out);
  void (*power_sums)(const Maps&, const Partition&, Tasks&, PowerSums* out);
  void (*fourier)(const FourierJob&);
  void (*moduli)(const ModuliJob&);
  void (*paint)(const mocks::Painting&);
  void (*chi2)(const Chi2Job&, Tasks&);
  uint32_t (*fits_sum)(const uint8_t* bytes, int64_t words);
  bool (*may_hold_fills)(const Maps&, double large);
};

// The instruction sets that this build has and this processor runs, slowest first.
std::vector<std::string> instruction_sets();
// Uses the fastest of them that is not beyond `cap`. Throws on an unknown name.
void cap_instruction_set(const std::string& cap);
std::string instruction_set();
const Kernels& kernels();

}  // namespace wlpeaks::cpu
