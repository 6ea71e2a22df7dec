// The CPU back end. Results do not depend on the instruction set or the number of threads.
#pragma once

#include "cpu/kernels.hpp"
#include "cpu/threads.hpp"

namespace wlpeaks::cpu {

// counts is (search.results(), search.row_length()).
void count_peaks(const Search& search, int64_t* counts, const Execution& execution);

// The peaks of one map at which every measure can be evaluated, in row-major order. Rows and
// columns are int64, and values are in the map's precision.
CatalogueParts find_peaks(const Search& search, const Execution& execution);

// out is (count, ny / factor, nx / factor). A block with an invalid pixel becomes NaN.
void degrade(const Maps& maps, int factor, void* out, const Execution& execution);

// out is (noise.count, ny, nx).
void add_noise(const Maps& maps, const Noise& noise, void* out, const Execution& execution);

// out is (job.results(), ny, nx), and areas gets each one's number of valid pixels.
void centre(const Centring& job, void* out, int64_t* areas, const Execution& execution);

// out has the shape of the maps, and is NaN at their invalid pixels. Any weights multiply it.
void smooth(const Maps& maps, const Smoothing& smoothing, const Weights& weights, void* out,
            const Execution& execution);

void disc_means(const Maps& maps, const Disc& disc, void* out, const Execution& execution);

// out is (maps.count, job.row_length()).
void tally(const LevelJob& job, double* out, const Execution& execution);

// out is (count, runs of kMeanRun pixels).
void power_sums(const Maps& maps, PowerSums* out, const Execution& execution);

void chi2(const Chi2Job& job, const Execution& execution);

}  // namespace wlpeaks::cpu
