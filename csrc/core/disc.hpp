// The mean of the valid pixels in a disc. The order of the sum is part of its definition, so that
// every back end rounds alike.
//
// A column's sum starts at its middle, and adds (above + below) at each distance in turn. The total
// adds (left + right) columns from the outermost inwards, and the middle column last.
#pragma once

#include "core/smoothing.hpp"

namespace wlpeaks {

struct Disc {
  const int32_t* heights =
      nullptr;  // How far it reaches up, at 0 ... radius columns from the middle.
  int radius = 0;
  bool periodic = false;

  // How many steps of the last bit the mean of a constant can stray, for keep_plateau.
  WLP_INLINE uint32_t rounding_steps() const { return 3 * radius + 4; }
};

}  // namespace wlpeaks
