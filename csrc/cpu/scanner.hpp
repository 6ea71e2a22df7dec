// Finds the peaks of a tile as bits, lists those that a measure may use, and evaluates it there.
#pragma once

#include "cpu/tile.hpp"
#include "cpu/window.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Scanner {
 public:
  // The peak list and its values are padded to a multiple of this.
  static constexpr int kPadding = 4 * kLanes<T>;

  explicit Scanner(const Search& search)
      : tile(search),
        search_(search),
        peak_bits_(int64_t(tile.max_rows) * tile.words),
        row_bits_(4 * tile.words + 2),
        offsets_(capacity()) {}

  int64_t capacity() const { return int64_t(tile.max_rows) * tile.words * 16 + 16 + kPadding; }

  // Calls visit() on each tile of the rows [first, end) of a result, with its peaks found.
  template <class Visit>
  void scan(int64_t result, int first, int end, Visit visit) {
    tile.select(result);
    const int step = ceil_div(end - first, ceil_div(end - first, tile.max_rows));
    for (int y = first; y < end; y += step) {
      tile.load(y, lesser(y + step, end));
      detect();
      visit();
    }
  }

  // Lists the peaks whose pixels within reach are all valid. Returns how many pixels are so.
  WLP_NOINLINE int64_t list(const Reach& reach) {
    uint32_t* end = offsets_;
    Lookahead ahead = ahead_;
    const int64_t area = each_row(reach, [&](int y, const uint32_t* peaks, const uint32_t* usable) {
      end = list_peaks<T>(peaks, usable, tile.words, y * tile.width, end, ahead);
    });
    ahead_ = ahead;
    count = int(end - offsets_);
    for (int i = count; i % kLanes<T>; ++i) offsets_[i] = offsets_[0];
    return area;
  }

  // list and evaluate in one step for the height, where kListsHeights<T>. It leaves no list.
  WLP_NOINLINE int64_t heights(T* values) {
    const int words = tile.words, first = first_centre({}), last = end_centre({}) - 1;
    uint32_t* __restrict merged = row_bits_ + 3 * words + 2;
    T* end = values;
    Lookahead ahead = ahead_;
    const int64_t area = each_row({}, [&](int y, const uint32_t* peaks, const uint32_t* usable) {
      const int is_second = (y - first) % 2;
      for (int i = 0; i < words; ++i)
        merged[i] = (is_second ? merged[i] : 0) | (peaks[i] & usable[i]);
      if (is_second || y == last)
        end = list_heights(tile.row(y - is_second), tile.row(y), merged, words, end, ahead);
    });
    ahead_ = ahead;
    count = int(end - values);
    pad(values);
    return area;
  }

  // The measure at each listed peak, then NaN up to the padding.
  void evaluate(const Measure& measure, T* __restrict values) {
    if (count == 0) return;
    if (measure.kind == Kind::sobel && int64_t(count) * kSparse < int64_t(tile.rows) * tile.width) {
      evaluate_as<Kind::sobel, true>(measure, tile.pixels, values);
      return pad(values);
    }
    const T* plane = reads_gradient(measure.kind) ? gradient() : tile.pixels;
    with_kind(measure.kind,
              [&](auto kind) { evaluate_as<decltype(kind)::value>(measure, plane, values); });
    pad(values);
  }

  const uint32_t* offsets() const { return offsets_; }

  Tile<T> tile;
  int count = 0;  // The number of peaks listed.

 private:
  // With more pixels than this to each peak, G is cheaper at the peaks than everywhere.
  static constexpr int kSparse = 25;

  int first_centre(const Reach& reach) const { return greater(0, tile.top + reach.up); }
  int end_centre(const Reach& reach) const { return lesser(tile.rows, tile.bottom - reach.down); }
  uint32_t* invalid_row(int y) const { return invalid_ + int64_t(y - tile.top) * tile.words; }

  void pad(T* values) const {
    for (int i = count; i % kPadding; ++i) values[i] = not_a_number<T>();
  }

  // Calls visit(y, peak bits, usable bits) on each row with usable pixels, and counts those.
  template <class Visit>
  WLP_INLINE int64_t each_row(const Reach& reach, Visit visit) {
    const int words = tile.words;
    const int left = search_.periodic ? tile.margin : reach.left;
    const int right = search_.periodic ? left + search_.maps.nx : tile.width - reach.right;
    uint32_t *inside = row_bits_, *usable = inside + words;
    for (int word = 0; word < words; ++word) {
      inside[word] = bits_below(right - 32 * word) & ~bits_below(left - 32 * word);
    }
    int64_t area = 0;
    for (int y = first_centre(reach), end = end_centre(reach); y < end; ++y) {
      area += any_invalid_ ? mark_usable(y, reach, inside, usable) : greater(right - left, 0);
      visit(y, peak_bits_ + int64_t(y) * words, any_invalid_ ? usable : inside);
    }
    return area;
  }

  WLP_NOINLINE void detect() {
    const int words = tile.words, first = first_centre({}), end = end_centre({});
    const int64_t stride = tile.width;
    Lookahead ahead{tile.next_address()};
    Suspicion<T> suspicion;
    for (int y = tile.top; y < first; ++y) suspicion.add_row(tile.row(y), words);
    for (int y = first; y < end; ++y) {
      mark_peaks(tile.row(y), stride, words, peak_bits_ + int64_t(y) * words, suspicion, ahead);
    }
    ahead_ = ahead;
    for (int y = greater(first, end); y < tile.bottom; ++y) suspicion.add_row(tile.row(y), words);
    has_gradient_ = false;
    any_invalid_ = tile.masked();
    if (any_invalid_ || suspicion.raised()) find_invalid(suspicion.raised());
  }

  void find_invalid(bool check_values) {
    invalid_.allocate_once(int64_t(tile.max_rows_with_halo()) * tile.words);
    for (int y = tile.top; y < tile.bottom; ++y) {
      uint32_t* bits = invalid_row(y);
      if (check_values) {
        any_invalid_ |= mark_invalid(tile.row(y), tile.words, bits);
      } else {
        clear(bits, tile.words);
      }
      if (tile.masked()) tile.mark_masked_row(y, bits);
    }
  }

  // Marks the pixels of row y that are inside and have no invalid pixel within reach.
  int mark_usable(int y, const Reach& reach, const uint32_t* inside, uint32_t* __restrict usable) {
    const int words = tile.words;
    uint32_t* __restrict column = row_bits_ + 2 * words + 1;
    column[-1] = column[words] = 0;
    const uint32_t* bits = invalid_row(y - reach.up);
    for (int word = 0; word < words; ++word) {
      column[word] = bits[word] | bits[words + word] | bits[2 * words + word];
    }
    for (int dy = 3; dy <= reach.up + reach.down; ++dy) {
      for (int word = 0; word < words; ++word) column[word] |= bits[dy * words + word];
    }
    for (int word = 0; word < words; ++word) usable[word] = inside[word] & ~column[word];
    for (int dx = 1; dx <= reach.left; ++dx) {
      for (int i = 0; i < words; ++i) usable[i] &= ~(column[i] << dx | column[i - 1] >> (32 - dx));
    }
    for (int dx = 1; dx <= reach.right; ++dx) {
      for (int i = 0; i < words; ++i) usable[i] &= ~(column[i] >> dx | column[i + 1] << (32 - dx));
    }
    int area = 0;
    for (int word = 0; word < words; ++word) area += __builtin_popcount(usable[word]);
    return area;
  }

  // G on the tile, computed once for every pixel: the windows of nearby peaks overlap.
  const T* gradient() {
    gradient_.allocate_once(tile.plane_size());
    if (!has_gradient_) {
      const int64_t width = tile.width, size = (tile.bottom - tile.top - 2) * width - 1;
      fill_gradient(tile.row(tile.top + 1) + 1, width, size, gradient_ + width + 1);
      has_gradient_ = true;
    }
    return gradient_ - int64_t(tile.top) * tile.width;
  }

  template <Kind kind, bool gradient_at_peaks = false>
  WLP_NOINLINE void evaluate_as(const Measure& measure, const T* plane, T* __restrict values) {
    const T* table = static_cast<const T*>(search_.table);
    const uint32_t* offsets = offsets_;
    const int64_t stride = tile.width;
    Lookahead ahead = ahead_;
    for (int i = 0, n = count; i < n; i += kLanes<T>) {
      ahead.fetch<kVectorBytes / 16>();
      const ScatteredWindow<T> window{plane, stride, offsets + i};
      if constexpr (gradient_at_peaks) {
        const GradientWindow<Lanes<T>, ScatteredWindow<T>> gradient{window};
        store(values + i, wlpeaks::evaluate<Lanes<T>, kind>(gradient, measure, table));
      } else {
        store(values + i, wlpeaks::evaluate<Lanes<T>, kind>(window, measure, table));
      }
    }
  }

  const Search& search_;
  Buffer<uint32_t> peak_bits_, row_bits_, offsets_, invalid_;
  Buffer<T> gradient_;
  Lookahead ahead_;
  bool any_invalid_ = false, has_gradient_ = false;
};

}  // namespace wlpeaks::WLP_ISA
