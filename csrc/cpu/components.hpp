// The 8-connected parts of the pixels at or above each level, from one sweep of a union-find.
//
// Pixels are ordered by falling level, and then by place. Each points to an earlier neighbour,
// which leaves one tree for each maximum. Only at a saddle, whose earlier neighbours fall into
// several groups, can two trees meet. So only saddles are sorted and joined, as in Kruskal (1956).
#pragma once

#include "cpu/levels.hpp"

namespace wlpeaks::WLP_ISA {

template <class Level>
class Components {
 public:
  Components(const Maps& maps, int levels)
      : ny_(maps.ny),
        nx_(maps.nx),
        stride_(nx_ + 2),
        levels_(levels),
        parents_((ny_ + 2) * stride_),
        critical_(maps.pixels() + 1),
        earlier_((ny_ + 2) * stride_),
        starts_(levels + 1) {
    const int64_t ring[] = {1,  1 - stride_, -stride_, -1 - stride_,
                            -1, stride_ - 1, stride_,  stride_ + 1};
    for (int k = 0; k < 8; ++k) ring_[k] = int32_t(ring[k]);
    for (uint32_t earlier = 0; earlier < 256; ++earlier) {
      const uint32_t leaders = leaders_of(earlier);
      steps_[earlier] = leaders ? ring_[__builtin_ctz(leaders)] : 0;
      others_[earlier] = uint8_t(leaders & (leaders - 1));
      is_critical_[earlier] = !earlier || others_[earlier];
    }
  }

  // Writes how many parts each level adds. The LevelImage has a ring of zeros around the map.
  void sweep(const Level* image, bool periodic, double* added) {
    clear(added, levels_);
    const int64_t critical = grow_trees(image);
    int64_t most = periodic ? 3 * (nx_ + ny_) : 0, count = 0;
    for (int64_t i = 0; i < critical; ++i)
      most += __builtin_popcount(others_[earlier_[critical_[i]]]);
    Buffer<Link> links(most), sorted(most);
    const auto link = [&](uint32_t a, uint32_t b) {
      const uint32_t level = lesser(image[a], image[b]);
      links[count] = {root(a), root(b), level};
      count += level && links[count].a != links[count].b;
    };
    for (int64_t i = 0; i < critical; ++i) {
      const uint32_t pixel = critical_[i];
      added[image[pixel]] += !earlier_[pixel];
      for (uint32_t rest = others_[earlier_[pixel]]; rest; rest &= rest - 1) {
        link(pixel, pixel + ring_[__builtin_ctz(rest)]);
      }
    }
    for (int shift = -1; periodic && shift <= 1; ++shift) {
      for (int x = 0; x < nx_; ++x) link(place(ny_ - 1, x), place(0, wrap(x + shift, nx_)));
      for (int y = 0; y < ny_; ++y) link(place(y, nx_ - 1), place(wrap(y + shift, ny_), 0));
    }
    sort_by_level(links, count, sorted);
    for (int64_t i = count - 1; i >= 0; --i) {
      const uint32_t a = root(sorted[i].a), b = root(sorted[i].b);
      parents_[greater(a, b)] = lesser(a, b);
      added[sorted[i].level] -= a != b;
    }
  }

 private:
  struct Link {
    uint32_t a, b, level;
  };
  static constexpr uint8_t kWest = 1 << 4;

  // One neighbour of each group. Bits go anticlockwise from the east, and a group starts after each
  // side that is not in one (Yokoi, Toriwaki & Fukumura 1975).
  static uint32_t leaders_of(uint32_t earlier) {
    uint32_t leaders = 0;
    for (int k = 0; k < 8; k += 2) {
      const uint32_t corner = 2 << k, side = 1 << (k + 2) % 8;
      if (!(earlier >> k & 1)) leaders |= earlier & side ? side : earlier & corner;
    }
    return leaders || !earlier ? leaders : 1 << 2;
  }

  uint32_t place(int y, int x) const { return uint32_t((y + 1) * stride_ + x + 1); }

  WLP_INLINE uint32_t root(uint32_t pixel) const {
    uint32_t* parents = parents_;
    for (uint32_t parent; (parent = parents[pixel]) != pixel;)
      pixel = parents[pixel] = parents[parent];
    return pixel;
  }

  // Pixels of level 0 are in no set. They pass for ordinary ones, and no other points to them.
  void mark_earlier(const Level* __restrict row, uint8_t* __restrict earlier) const {
    const Level *above = row - stride_, *below = row + stride_;
    for (int x = 0, nx = nx_; x < nx; ++x) {
      const Level own = row[x];
      const auto bit = [](bool is_set, int k) { return uint8_t(is_set ? 1 << k : 0); };
      const uint8_t bits = bit(row[x + 1] > own, 0) | bit(above[x + 1] >= own, 1) |
                           bit(above[x] >= own, 2) | bit(above[x - 1] >= own, 3) |
                           bit(row[x - 1] >= own, 4) | bit(below[x - 1] > own, 5) |
                           bit(below[x] > own, 6) | bit(below[x + 1] > own, 7);
      earlier[x] = own ? bits : kWest;
    }
  }

  // Sets every parent, and lists the maxima and saddles.
  WLP_NOINLINE int64_t grow_trees(const Level* image) {
    uint32_t* __restrict parents = parents_;
    uint32_t* __restrict critical = critical_;
    const uint8_t* earlier = earlier_;
    int64_t count = 0;
    for (int y = 0; y < ny_; ++y) {
      const uint32_t first = place(y, 0), end = first + nx_;
      mark_earlier(image + first, earlier_ + first);
      parents[first - 1] = first - 1;
      for (uint32_t pixel = first; pixel < end; ++pixel) {
        const int32_t step = steps_[earlier[pixel]];
        // A neighbour that has its parent already passes it on, which keeps a plateau's tree flat.
        parents[pixel] = pixel + step;
        parents[pixel] = parents[pixel + lesser(step, 0)];
        critical[count] = pixel;
        count += is_critical_[earlier[pixel]];
      }
    }
    return count;
  }

  void sort_by_level(const Link* links, int64_t count, Link* sorted) {
    clear<int64_t>(starts_, levels_ + 1);
    for (int64_t i = 0; i < count; ++i) ++starts_[links[i].level + 1];
    for (int level = 0; level < levels_; ++level) starts_[level + 1] += starts_[level];
    for (int64_t i = 0; i < count; ++i) sorted[starts_[links[i].level]++] = links[i];
  }

  const int ny_, nx_;
  const int64_t stride_;
  const int levels_;
  Buffer<uint32_t> parents_, critical_;
  Buffer<uint8_t> earlier_;  // For each pixel, a bit for each neighbour that comes before it.
  Buffer<int64_t> starts_;
  int32_t ring_[8], steps_[256];
  uint8_t others_[256], is_critical_[256];
};

}  // namespace wlpeaks::WLP_ISA
