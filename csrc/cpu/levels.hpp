// Turns pixels into levels, which are bytes unless the thresholds are many, and counts them.
#pragma once

#include <type_traits>

#include "core/levels.hpp"
#include "core/pixels.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

// Reads rows of levels. It bisects a vector of pixels at a time, down a tree of the thresholds
// whose nodes at depth d are tree_[2^d] onwards.
template <class T, class Level>
class Leveller {
 public:
  static constexpr int kVectors = kVectorBytes == 64 ? 8 : 4, kStep = kVectors * kLanes<T>;
  static constexpr int kRun = 8192;

  explicit Leveller(const LevelJob& job)
      : depth_(32 - __builtin_clz(job.n_thresholds)),
        source_(job.maps, no_noise_),
        tree_((1 << depth_) + kLanes<T>),
        copied_(kRun) {
    const T* thresholds = static_cast<const T*>(job.thresholds);
    clear<T>(tree_, (1 << depth_) + kLanes<T>);
    clear<T>(copied_, kRun);
    for (int d = 0; d < depth_; ++d) {
      for (int node = 0; node < 1 << d; ++node) {
        const int i = ((2 * node + 1) << (depth_ - d - 1)) - 1;
        tree_[(1 << d) + node] = i < job.n_thresholds ? thresholds[i] : not_a_number<T>();
      }
    }
  }

  void select(int64_t map) { source_.select(map); }

  // Writes the levels of up to kRun pixels, and rubbish to the next multiple of kStep. Invalid
  // pixels get `blank`. Returns the pixels.
  const T* read(int64_t first, int count, Level blank, Level* __restrict out) {
    const T* pixels = source_.in_place(first, first + count + kStep);
    if (!pixels) source_.read(first, count, copied_);
    pixels = pixels ? pixels : copied_;
    bisect(pixels, count, blank, out);
    if (const uint8_t* __restrict mask = source_.mask()) {
      for (int i = 0; i < count; ++i) out[i] = mask[first + i] ? out[i] : blank;
    }
    return pixels;
  }

 private:
  using Nodes = Indices<T>;

  WLP_NOINLINE void bisect(const T* pixels, int count, Level blank, Level* __restrict out) const {
    const T* tree = tree_;
    const int leaves = 1 << depth_;
    for (int at = 0; at < count; at += kStep) {
      Lookahead{std::uintptr_t(pixels + at) + 4096}.fetch<kVectors * kVectorBytes / 64>();
      Vector<T> x[kVectors];
      Nodes nodes[kVectors] = {};
      WLP_UNROLL
      for (int v = 0; v < kVectors; ++v) x[v] = load(pixels + at + v * kLanes<T>);
      const auto descend = [&](auto thresholds_at) __attribute__((always_inline)) {
        WLP_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          nodes[v] = counted(nodes[v] + nodes[v], x[v], thresholds_at(nodes[v]));
        }
      };
      descend([&](Nodes) { return broadcast(tree[1]); });
      int size = 2;
      const auto descend_to = [&](auto most) __attribute__((always_inline)) {
        for (; size < leaves && size <= most(); size *= 2) {
          descend([&](Nodes own) { return look_up<most()>(tree + size, own); });
        }
      };
      descend_to(std::integral_constant<int, kLanes<T>>{});
      descend_to(std::integral_constant<int, 2 * kLanes<T>>{});
      descend_to(std::integral_constant<int, 4 * kLanes<T>>{});
      descend_to(std::integral_constant<int, 8 * kLanes<T>>{});
      descend_to(std::integral_constant<int, 2 * kMaxBins>{});
      Suspicion<T, true> suspicion;
      WLP_UNROLL
      for (int v = 0; v < kVectors; ++v) suspicion.add(x[v]);
      if (suspicion.raised()) {
        WLP_UNROLL
        for (int v = 0; v < kVectors; ++v)
          nodes[v] = holds_data<T>(x[v]) ? nodes[v] : Nodes{} + blank;
      }
      store_narrowed(out + at, nodes);
    }
  }

  const int depth_;
  const Noise no_noise_;
  Source<T> source_;
  Buffer<T> tree_, copied_;
};

// Rows of levels, each between two more columns. With a periodic map, the column on the right
// repeats the first. The one on the left is then one level past the last, which is ignored, so no
// cell is counted twice.
template <class T, class Level>
class LevelImage {
 public:
  LevelImage(const LevelJob& job, int rows)
      : stride(job.maps.nx + 2), job_(job), leveller_(job), data_(rows * stride + kSlack) {
    clear<Level>(data_, rows * stride + kSlack);
  }

  // Invalid pixels, and what lies off the map, get `blank`.
  const Level* read(int64_t map, int first_row, int end_row, bool periodic, Level blank) {
    constexpr int run = Leveller<T, Level>::kRun;
    const int nx = job_.maps.nx;
    leveller_.select(map);
    Level* row = data_;
    for (int i = first_row; i < end_row; ++i, row += stride) {
      const int64_t y = resolve_index(i, job_.maps.ny, periodic);
      for (int x = 0; x < nx && y < 0; ++x) row[1 + x] = blank;
      for (int x = 0; x < nx && y >= 0; x += run) {
        leveller_.read(y * nx + x, lesser(run, nx - x), blank, row + 1 + x);
      }
      row[0] = periodic ? Level(job_.levels()) : blank;
      row[nx + 1] = periodic ? row[1] : blank;
    }
    return data_;
  }

  const int64_t stride;

 private:
  static constexpr int kSlack = 4 * kVectorBytes;
  const LevelJob& job_;
  Leveller<T, Level> leveller_;
  Buffer<Level> data_;
};

// A histogram of levels. The level `levels` itself, one past the last, is ignored.
template <class Level>
class LevelCounts {
 public:
  static constexpr int kMostAtOnce = 128 * kVectorBytes;  // A lane's count must fit in a byte.

  void prepare(int levels) {
    levels_ = levels;
    // Vectors beat counting one at a time, up to about this many levels.
    in_vectors_ = sizeof(Level) == 1 && kShufflesBytes && levels <= 3 * kVectorBytes;
    counts_.allocate_once(size());
    clear<uint32_t>(counts_, size());
  }

  // It pads the values to whole vectors.
  void add(Level* values, int count) {
    for (; count % kVectorBytes; ++count) values[count] = Level(levels_);
    if constexpr (sizeof(Level) == 1 && kShufflesBytes) {
      if (in_vectors_) return add_vectors(values, count);
    }
    uint32_t* counts = counts_;
    for (int i = 0; i < count; i += kCopies) {
      WLP_UNROLL
      for (int j = 0; j < kCopies; ++j) ++counts[values[i + j] * kCopies + j];
    }
  }

  // Writes the count at each level, and starts again.
  void drain(double* out) {
    for (int level = 0; level < levels_; ++level) {
      uint32_t total = 0;
      for (int i = 0; i < copies(); ++i) total += counts_[level * copies() + i];
      out[level] = total;
    }
    clear<uint32_t>(counts_, size());
  }

 private:
  // Neighbours often have one level. With copies, an increment need not wait for the last.
  static constexpr int kCopies = 4;

  int copies() const { return in_vectors_ ? kLanes<uint32_t> : kCopies; }
  int size() const { return (levels_ + 16) * copies(); }

  // Counts the levels from `first` in pairs. A table of 16 bytes turns one level of a pair into 1
  // and the other into 16, so a byte can count both for 15 vectors.
  template <int pairs>
  WLP_INLINE void add_pairs(int first, const uint8_t* values, int count) {
    Bytes tables[pairs], totals[2 * pairs] = {};
    WLP_UNROLL
    for (int pair = 0; pair < pairs; ++pair) {
      Vector<std::uint16_t> table{};
      WLP_UNROLL
      for (int piece = 0; piece < kPieces; ++piece) table[8 * piece + pair] = 0x1001;
      tables[pair] = Bytes(table);
    }
    for (int i = 0; i < count;) {
      Bytes both[pairs] = {};
      for (const int end = lesser(i + 15 * kVectorBytes, count); i < end; i += kVectorBytes) {
        const Bytes places = byte_places(load(values + i) - uint8_t(first));
        WLP_UNROLL
        for (int pair = 0; pair < pairs; ++pair) both[pair] += shuffle_bytes(tables[pair], places);
      }
      WLP_UNROLL
      for (int pair = 0; pair < pairs; ++pair) {
        totals[2 * pair] += both[pair] & 15;
        totals[2 * pair + 1] += Bytes(Words(both[pair]) >> 4) & 15;
      }
    }
    WLP_UNROLL
    for (int k = 0; k < 2 * pairs; ++k) {
      uint32_t* counts = counts_ + (first + k) * kLanes<uint32_t>;
      store(counts, load(counts) + sums_of_bytes(totals[k]));
    }
  }

  WLP_NOINLINE WLP_AS_WRITTEN void add_vectors(const uint8_t* values, int count) {
    constexpr int most = kVectorBytes == 64 ? 8 : 6;  // Pairs that fit in the registers.
    int first = 0;
    for (; levels_ - first > 6; first += 2 * most) add_pairs<most>(first, values, count);
    if (first < levels_) add_pairs<3>(first, values, count);
  }

  int levels_ = 0;
  bool in_vectors_ = false;
  Buffer<uint32_t> counts_;  // Copies of the count at each level.
};

// The histograms of cell_levels.
template <class Level>
class CellCounts {
 public:
  explicit CellCounts(int levels) : levels_(levels), planes_(kCellPlanes * kRun) {
    for (LevelCounts<Level>& counts : counts_) counts.prepare(levels);
  }

  // Writes (kCellPlanes, levels), for the cells that start in these rows of a LevelImage.
  void count(const Level* image, int rows, int64_t stride, double* out) {
    const int64_t cells = rows * stride - 1;
    for (int64_t first = 0; first < cells; first += kRun) {
      const int count = int(lesser<int64_t>(kRun, cells - first));
      sort_corners(image + first, image + first + stride, count);
      for (int p = 0; p < kCellPlanes; ++p) counts_[p].add(planes_ + p * kRun, count);
    }
    for (int p = 0; p < kCellPlanes; ++p) counts_[p].drain(out + p * levels_);
  }

 private:
  static constexpr int kRun =
      4096 / (kVectorBytes == 16 ? 2 : 1);  // All the planes stay in the cache.

  void sort_corners(const Level* upper, const Level* lower, int count) {
    const Vector<Level> outside = Vector<Level>{} + Level(levels_);
    Level* planes = planes_;
    for (int i = 0; i < count; i += kLanes<Level>) {
      Vector<Level> found[kCellPlanes];
      cell_levels(load(upper + i), load(upper + i + 1), load(lower + i), load(lower + i + 1),
                  found);
      WLP_UNROLL
      for (int p = 0; p < kCellPlanes; ++p) {
        store(planes + p * kRun + i, found[0] == outside ? outside : found[p]);
      }
    }
  }

  const int levels_;
  Buffer<Level> planes_;
  LevelCounts<Level> counts_[kCellPlanes];
};

}  // namespace wlpeaks::WLP_ISA
