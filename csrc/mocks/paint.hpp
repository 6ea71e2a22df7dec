// Draws and paints the haloes of a mock map. Maps and fields are square and periodic.
#pragma once

#include "core/portable.hpp"

namespace wlpeaks::mocks {

// A profile is tabulated against q = (r / R)^2, from 2^-kOctaves to 1, at every float32 whose
// mantissa has kStepBits bits, so that the top bits of q are its index. It sums to 1 over a disc of
// unit radius.
constexpr int kOctaves = 24, kStepBits = 7;
constexpr int kProfileLength = (kOctaves << kStepBits) + 1;

// Haloes of one mass at one distance.
struct HaloClass {
  double expected;  // Mean number in the field.
  double bias;
  double radius;  // In pixels.
  double amount;  // Convergence summed over the pixels of one halo.
  double shell, profile, key;
};

struct Fields {
  const float* gaussian;  // (shells, side, side): the logarithm of each shell's density.
  const double* variance;
  const float* highest;
  int shells, side;
};

// Haloes are a Poisson process of intensity expected * exp(b g - b^2 variance / 2). It is drawn by
// thinning candidates that depend on the seed, realisation and key alone, so that similar
// cosmologies share most of their haloes.
struct Painting {
  float* map;
  int side;
  const HaloClass* classes;
  int64_t n_classes;
  Fields fields;
  const float* profiles;
  uint64_t seed;
  uint32_t realisation;
};

// Interpolates bilinearly between pixel centres.
void enlarge(const float* coarse, int coarse_side, float* map, int side);

}  // namespace wlpeaks::mocks
