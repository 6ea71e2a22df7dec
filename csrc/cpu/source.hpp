// Reads runs of pixels from a batch: in native byte order, and with a draw's noise.
#pragma once

#include "core/random.hpp"
#include "cpu/buffer.hpp"
#include "cpu/simd.hpp"

namespace wlpeaks::WLP_ISA {

// Notices at one operation a vector that a pixel may be invalid. NaN, infinity and the blank all
// have the top bit of the exponent set, as do values of 2 or more, which convergence rarely has.
// In units of the noise they are common, so there it is `lenient`, at one more operation.
template <class T, bool lenient>
struct Suspicion {
  Words bits{};

  WLP_INLINE void add(Vector<T> pixels) { bits |= Words(lenient ? pixels * T(0x1p-32) : pixels); }
  WLP_INLINE void add_row(const T* row, int words) {
    for (int x = 0; x < 32 * words; x += kLanes<T>) add(load(row + x));
  }
  WLP_INLINE bool raised() const {
    return above(Vector<T>(bits & Words(broadcast(T(2)))), Vector<T>{});
  }
};

// Fills whole vectors with the unit normals of `count` pixels, from pixel 4 * first_group.
// Meanwhile it fetches the pixels that they are for, and the place of the sums.
inline void fill_normals(const Draw& draw, uint64_t seed, uint32_t first_group, int count,
                         float* __restrict out, Lookahead in, Lookahead result) {
  using L = Lanes<float>;
  constexpr int lanes = kLanes<float>;
  // Groups are dealt to the lanes so that a transpose within pieces puts the pixels in order.
  Words group;
  for (int i = 0; i < lanes; ++i) group[i] = first_group + i % 4 * kPieces + i / 4;
  // Two short loops overlap their iterations better than one long chain of dependent operations.
  for (int at = 0; at < count; at += 4 * lanes, group += lanes) {
    in.fetch<kVectorBytes / 16>();
    Words word[4];
    noise_words<L>(group, draw, seed, word);
    WLP_UNROLL
    for (int i = 0; i < 4; ++i) store(out + at + i * lanes, word[i]);
  }
  for (int at = 0; at < count; at += 4 * lanes) {
    result.fetch<kVectorBytes / 16>();
    Words word[4];
    Floats normal[4];
    WLP_UNROLL
    for (int i = 0; i < 4; ++i) word[i] = Words(load(out + at + i * lanes));
    unit_normals<L>(word, normal);
    transpose_pieces(normal);
    WLP_UNROLL
    for (int i = 0; i < 4; ++i) store(out + at + i * lanes, normal[i]);
  }
}

template <class T>
WLP_INLINE void hide_masked(const uint8_t* __restrict mask, int count, T* __restrict pixels) {
  for (int i = 0; i < count; ++i) pixels[i] = mask[i] ? pixels[i] : not_a_number<T>();
}

template <class T>
class Source {
 public:
  Source(const Maps& maps, const Noise& noise) : maps_(maps), noise_(noise) {}

  void select(int64_t result) {
    draw_ = noise_.draws ? noise_.draws + result : nullptr;
    const int64_t map = draw_ ? draw_->map : result;
    first_ = map * maps_.pixels();
    mask_ = maps_.mask ? maps_.mask + map * maps_.mask_stride : nullptr;
  }

  const uint8_t* mask() const { return mask_; }

  std::uintptr_t address(int64_t pixel) const {
    return std::uintptr_t(pixels()) + pixel * sizeof(T);
  }

  // The pixels [first, end) of the selected map where they lie, or null if they must be read.
  // The range may run on into the neighbouring maps.
  const T* in_place(int64_t first, int64_t end) const {
    const bool inside = first_ + first >= 0 && first_ + end <= maps_.count * maps_.pixels();
    return inside && !draw_ && !maps_.byte_swapped ? pixels() + first : nullptr;
  }

  void read(int64_t first, int64_t count, T* out) const {
    const T* from = pixels() + first;
    if (maps_.byte_swapped) {
      copy_swapped(from, count, out);
      from = out;
    }
    if (draw_) {
      add_noise(from, first, count, out);
    } else if (from != out) {
      copy(out, from, count);
    }
  }

 private:
  const T* pixels() const { return static_cast<const T*>(maps_.data) + first_; }

  static void copy_swapped(const T* from, int64_t count, T* out) {
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) store(out + i, swap_bytes<T>(load(from + i)));
    if (i < count) {
      T last[kLanes<T>] = {};
      copy(last, from + i, count - i);
      store(last, swap_bytes<T>(load(last)));
      copy(out + i, last, count - i);
    }
  }

  void add_noise(const T* from, int64_t first, int64_t count, T* out) const {
    constexpr int chunk = 1024;
    alignas(64) float normals[chunk];
    const T sigma = T(noise_.sigma * draw_->level);
    for (int64_t done = 0; done < count;) {
      const int skip = int((first + done) % 4);
      const int size = int(lesser<int64_t>(chunk - skip, count - done));
      fill_normals(*draw_, noise_.seed, uint32_t((first + done) / 4), skip + size, normals,
                   {std::uintptr_t(from + done)}, {std::uintptr_t(out + done)});
      if (noise_.scatter) {
        const float* scatter = noise_.scatter + draw_->plane * maps_.pixels() + first + done;
        for (int i = 0; i < size; ++i) normals[skip + i] *= scatter[i];
      }
      for (int i = 0; i < size; ++i) out[done + i] = from[done + i] + sigma * T(normals[skip + i]);
      done += size;
    }
  }

  const Maps& maps_;
  const Noise& noise_;
  const Draw* draw_ = nullptr;
  const uint8_t* mask_ = nullptr;
  int64_t first_ = 0;
};

}  // namespace wlpeaks::WLP_ISA
