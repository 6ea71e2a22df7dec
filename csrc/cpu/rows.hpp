// Passes along one row of pixels. Each works on whole words of 32 pixels, one bit a pixel, so it
// reads up to kRowSlack pixels past the row's end; the caller discards those bits.
#pragma once

#include "core/measures.hpp"
#include "core/pixels.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

constexpr int kRowSlack = 64;

// Fetches the next tile a few cache lines at a time, so that memory is busy in every pass.
struct Lookahead {
  std::uintptr_t address = 0;

  template <int lines>
  WLP_INLINE void fetch() {
    WLP_UNROLL
    for (int i = 0; i < lines; ++i, address += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    }
  }
};

// Notices at one operation a vector that a pixel may be invalid. NaN, infinity and the blank all
// have the top bit of the exponent set, as do values of 2 or more, which convergence rarely has.
template <class T>
struct Suspicion {
  Words bits{};

  WLP_INLINE void add(Vector<T> pixels) { bits |= Words(pixels); }
  WLP_INLINE void add_row(const T* row, int words) {
    for (int x = 0; x < 32 * words; x += kLanes<T>) add(load(row + x));
  }
  WLP_INLINE bool raised() const {
    return above(Vector<T>(bits & Words(broadcast(T(2)))), Vector<T>{});
  }
};

// Marks the pixels that are above their 8 neighbours. Bits beside an invalid pixel mean nothing.
template <class T>
WLP_INLINE void mark_peaks(const T* row, int64_t stride, int words, uint32_t* __restrict bits,
                           Suspicion<T>& suspicion, Lookahead& ahead) {
  using V = Vector<T>;
  constexpr int lanes = kLanes<T>;
  const T *up = row - stride, *down = row + stride;
  V centre = load(row), vertical = larger(load(up), load(down));
  V column = larger(centre, vertical), previous = column;
  for (int word = 0; word < words; ++word) {
    ahead.fetch<sizeof(T) / 4>();
    uint32_t found = 0;
    WLP_UNROLL
    for (int i = 0; i < 32; i += lanes) {
      const int next_at = 32 * word + i + lanes;
      const V next_centre = load(row + next_at);
      const V next_vertical = larger(load(up + next_at), load(down + next_at));
      const V next = larger(next_centre, next_vertical);
      const V beside = larger(slide<lanes - 1>(previous, column), slide<1>(column, next));
      found |= above(centre, larger(vertical, beside)) << i;
      suspicion.add(centre);
      previous = column, column = next, centre = next_centre, vertical = next_vertical;
    }
    bits[word] = found;
  }
}

// Returns whether it marked any.
template <class T>
WLP_INLINE bool mark_invalid(const T* row, int words, uint32_t* __restrict bits) {
  uint32_t any = 0;
  for (int word = 0; word < words; ++word, row += 32) {
    uint32_t ordinary = 0, valid = 0;
    WLP_UNROLL
    for (int i = 0; i < 32; i += kLanes<T>) {
      ordinary |= above(broadcast(T(1e30)), load(row + i) * load(row + i)) << i;
    }
    if (~ordinary) {
      WLP_UNROLL
      for (int i = 0; i < 32; i += kLanes<T>) {
        const Vector<T> zero{};
        valid |= above(holds_data<T>(load(row + i)) ? zero + 1 : zero, zero) << i;
      }
    }
    any |= bits[word] = ~(ordinary | valid);
  }
  return any;
}

// Adds the unobserved pixels to the bits. This one reads nothing past the row's end.
WLP_INLINE void mark_masked(const uint8_t* mask, int width, uint32_t* __restrict bits) {
  int x = 0;
  for (; x + 32 <= width; x += 32) bits[x / 32] |= zero_bytes(mask + x);
  if (x < width && x > 0) {
    bits[x / 32] |= zero_bytes(mask + width - 32) >> (x + 32 - width);
  } else {
    for (; x < width; ++x) bits[0] |= uint32_t(!mask[x]) << x;
  }
}

// G at `count` consecutive pixels, rounded up to whole vectors.
template <class T>
void fill_gradient(const T* pixels, int64_t stride, int64_t count, T* __restrict out) {
  struct Row {
    const T* left;
    WLP_INLINE Vector<T> operator[](int i) const { return load(left + i); }
  };
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const T* left = pixels + i - 1;
    store(out + i, sobel_gradient<Lanes<T>>(Row{left - stride}, Row{left}, Row{left + stride}));
  }
}

// Appends base + x for each set bit x of 16, no two of which are adjacent.
WLP_INLINE uint32_t* list_bits(uint32_t bits, Words base, uint32_t* list) {
#if WLP_VECTOR_BYTES == 64
  store(list, compress(base + Words{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, bits));
  return list + __builtin_popcount(bits);
#elif WLP_VECTOR_BYTES == 32
  store(list, base + widen_bytes(cpu::kBitPlaces.of_16[bits]));
  return list + __builtin_popcount(bits);
#else
  const uint32_t low = bits & 0xFF, high = bits >> 8;
  store(list, base + load(cpu::kBitPlaces.of_8[low]));
  list += cpu::kBitPlaces.count_of_8[low];
  store(list, base + 8 + load(cpu::kBitPlaces.of_8[high]));
  return list + cpu::kBitPlaces.count_of_8[high];
#endif
}

// Appends first + x for each peak at bit x, and returns the list's new end. It writes up to 16
// entries past that, and appends no more than 16 a word.
template <class T>
WLP_INLINE uint32_t* list_peaks(const uint32_t* bits, const uint32_t* allowed, int words,
                                uint32_t first, uint32_t* __restrict list, Lookahead& ahead) {
  Words base = Words{} + first;
  for (int word = 0; word < words; ++word) {
    if (word % 2) ahead.fetch<sizeof(T) / 4>();
    uint32_t found = bits[word] & allowed[word];
    found &= ~(found << 1);  // Peaks are never adjacent, unless another thread is writing the map.
    WLP_UNROLL
    for (int half = 0; half < 2; ++half, found >>= 16, base += 16) {
      list = list_bits(found & 0xFFFF, base, list);
    }
  }
  return list;
}

// Whether list_heights exists: it needs a shuffle that is chosen at run time.
template <class T>
constexpr bool kListsHeights = kVectorBytes > 16 && sizeof(T) == 4;

#if WLP_VECTOR_BYTES > 16
// Appends the heights of the peaks of two adjacent rows, whose bits have been merged. A column has
// at most one of them, and it is the larger of the column's two pixels.
WLP_INLINE float* list_heights(const float* upper, const float* lower, const uint32_t* bits,
                               int words, float* __restrict list, Lookahead& ahead) {
  constexpr int lanes = kLanes<float>;
  for (int word = 0; word < words; ++word) {
    ahead.fetch<1>();
    uint32_t found = bits[word] & ~(bits[word] << 1);
    WLP_UNROLL
    for (int i = 0; i < 32; i += lanes, found >>= lanes, upper += lanes, lower += lanes) {
      const uint32_t these = found & bits_below(lanes);
      const Words heights = Words(larger(load(upper), load(lower)));
#if WLP_VECTOR_BYTES == 64
      store(list, compress(heights, these));
#else
      store(list, permute(heights, widen_bytes(cpu::kBitPlaces.of_16[these])));
#endif
      list += __builtin_popcount(these);
    }
  }
  return list;
}
#endif

}  // namespace wlpeaks::WLP_ISA
