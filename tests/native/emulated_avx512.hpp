// Lets the AVX-512 source run on a processor without AVX-512: SIMDe supplies the intrinsics, and
// the compiler splits the 64-byte vectors.
#pragma once

#define WLP_EMULATED_INTRINSICS
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
