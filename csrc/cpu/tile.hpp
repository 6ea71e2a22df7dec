// A band of rows of one map, with the halo that the measures read, small enough to stay in cache.
// It points into the batch when it can, and otherwise at a copy that is byte-swapped, wrapped or
// noisy as the search asks. Row 0 is the band's first.
#pragma once

#include "cpu/rows.hpp"
#include "cpu/source.hpp"

namespace wlpeaks::WLP_ISA {

template <class T>
class Tile {
 public:
  explicit Tile(const Search& search)
      : search_(search),
        halo_(search.reach),
        margin(search.periodic ? halo_.left : 0),
        width(search.maps.nx + (search.periodic ? halo_.left + halo_.right : 0)),
        words(ceil_div(width, 32)),
        max_rows(choose_rows()),
        source_(search.maps, search.noise) {}

  void select(int64_t result) { source_.select(result); }

  void load(int first, int end) {
    first_row = first;
    rows = end - first;
    top = search_.periodic ? -halo_.up : -lesser(halo_.up, first);
    bottom = rows + (search_.periodic ? halo_.down : lesser(halo_.down, search_.maps.ny - end));
    const int64_t begin = int64_t(first + top) * width, size = int64_t(bottom - top) * width;
    const T* data = search_.periodic ? nullptr : source_.in_place(begin, begin + size + kRowSlack);
    if (!data) {
      copy_.allocate_once(plane_size());
      search_.periodic ? copy_wrapped() : source_.read(begin, size, copy_);
      clear(copy_ + size, kRowSlack);
      data = copy_;
    }
    pixels = data - int64_t(top) * width;
  }

  const T* row(int y) const { return pixels + int64_t(y) * width; }
  int64_t plane_size() const { return int64_t(max_rows_with_halo()) * width + kRowSlack; }
  int max_rows_with_halo() const { return max_rows + halo_.up + halo_.down; }
  // Where the source of the next tile is likely to start.
  std::uintptr_t next_address() const {
    return source_.address(int64_t(first_row + bottom) * search_.maps.nx);
  }
  bool masked() const { return source_.mask(); }

  // Adds the pixels of row y that the mask hides to the bits.
  void mark_masked_row(int y, uint32_t* bits) {
    const int nx = search_.maps.nx;
    const uint8_t* mask = source_.mask() + int64_t(map_row(y)) * nx;
    if (search_.periodic) {
      mask_row_.allocate_once(width);
      copy(mask_row_ + margin, mask, nx);
      wrap_margins<uint8_t>(mask_row_);
      mask = mask_row_;
    }
    mark_masked(mask, width, bits);
  }

 private:
  const Search& search_;
  const Reach halo_;

 public:
  const int margin;  // The tile's column of the map's column 0.
  const int width, words, max_rows;
  int first_row = 0, rows = 0;
  int top = 0, bottom = 0;  // The rows [top, bottom) exist.
  const T* pixels = nullptr;

 private:
  int choose_rows() const {
    // Noise is drawn again for each halo, so noisy tiles are taller.
    const int bytes = search_.noise.draws ? 192 << 10 : 96 << 10;
    const int wanted = greater(bytes / int(width * sizeof(T)), 4 * (halo_.up + halo_.down));
    return lesser(wanted, search_.maps.ny);
  }

  int map_row(int y) const {
    return search_.periodic ? wrap(first_row + y, search_.maps.ny) : first_row + y;
  }

  template <class Pixel>
  void wrap_margins(Pixel* line) const {
    const int nx = search_.maps.nx;
    for (int x = margin - 1; x >= 0; --x) line[x] = line[x + nx];
    for (int x = margin + nx; x < width; ++x) line[x] = line[x - nx];
  }

  void copy_wrapped() {
    const int nx = search_.maps.nx;
    for (int y = top; y < bottom; ++y) {
      T* line = copy_ + int64_t(y - top) * width;
      source_.read(int64_t(map_row(y)) * nx, nx, line + margin);
      wrap_margins(line);
    }
  }

  Source<T> source_;
  Buffer<T> copy_;
  Buffer<uint8_t> mask_row_;
};

}  // namespace wlpeaks::WLP_ISA
