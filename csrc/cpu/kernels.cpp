// Compiled once for each instruction set, into the namespace WLP_ISA.
#include "cpu/kernels.hpp"

#include "cpu/centring.hpp"
#include "cpu/chi2.hpp"
#include "cpu/disc.hpp"
#include "cpu/fourier.hpp"
#include "cpu/inspection.hpp"
#include "cpu/moduli.hpp"
#include "cpu/moments.hpp"
#include "cpu/peaks.hpp"
#include "cpu/smoothing.hpp"
#include "cpu/tallies.hpp"
#include "cpu/transforms.hpp"
#include "mocks/haloes.hpp"

namespace wlpeaks::WLP_ISA {
namespace {

using cpu::Partition;
using cpu::Tasks;

void count(const Search& search, const Partition& parts, Tasks& tasks, int64_t* counts) {
  (search.maps.is_double ? count_worker<double> : count_worker<float>)(search, parts, tasks,
                                                                       counts);
}

void catalogue(const Search& search, const Partition& parts, Tasks& tasks,
               cpu::CatalogueParts& out) {
  (search.maps.is_double ? catalogue_worker<double> : catalogue_worker<float>)(search, parts, tasks,
                                                                               out);
}

void degrade(const Maps& maps, int factor, const Partition& parts, Tasks& tasks, void* out) {
  maps.is_double ? degrade_worker(maps, factor, parts, tasks, static_cast<double*>(out))
                 : degrade_worker(maps, factor, parts, tasks, static_cast<float*>(out));
}

void add_noise(const Maps& maps, const Noise& noise, const Partition& parts, Tasks& tasks,
               void* out) {
  maps.is_double ? noise_worker(maps, noise, parts, tasks, static_cast<double*>(out))
                 : noise_worker(maps, noise, parts, tasks, static_cast<float*>(out));
}

void centre(const Centring& job, const cpu::CentringPass& pass, const Partition& parts,
            Tasks& tasks) {
  (job.maps.is_double ? centring_worker<double> : centring_worker<float>)(job, pass, parts, tasks);
}

void smooth(const Maps& maps, const Smoothing& how, const Weights& weights, const Partition& parts,
            Tasks& tasks, void* out) {
  maps.is_double ? smooth_worker(maps, how, weights, parts, tasks, static_cast<double*>(out))
                 : smooth_worker(maps, how, weights, parts, tasks, static_cast<float*>(out));
}

void disc_means(const Maps& maps, const Disc& disc, const Partition& parts, Tasks& tasks,
                void* out) {
  maps.is_double ? disc_worker(maps, disc, parts, tasks, static_cast<double*>(out))
                 : disc_worker(maps, disc, parts, tasks, static_cast<float*>(out));
}

void tally(const LevelJob& job, const Partition& parts, Tasks& tasks, double* out) {
  (job.maps.is_double ? tally_worker<double> : tally_worker<float>)(job, parts, tasks, out);
}

void power_sums(const Maps& maps, const Partition& parts, Tasks& tasks, PowerSums* out) {
  (maps.is_double ? power_sums_worker<double> : power_sums_worker<float>)(maps, parts, tasks, out);
}

void fourier(const cpu::FourierJob& job) {
  job.in.is_double ? RowTransform<double>(job).transform() : RowTransform<float>(job).transform();
}

void moduli(const cpu::ModuliJob& job) {
  (job.modes.is_double ? filtered_moduli<double> : filtered_moduli<float>)(job);
}

template <class T>
bool inspect_as(const Maps& maps, T large) {
  return (maps.byte_swapped ? may_hold_fills<T, true>
                            : may_hold_fills<T, false>)(static_cast<const T*>(maps.data),
                                                        maps.count * maps.pixels(), large);
}

bool inspect(const Maps& maps, double large) {
  return maps.is_double ? inspect_as<double>(maps, large) : inspect_as<float>(maps, float(large));
}

}  // namespace

extern const cpu::Kernels kKernels;
const cpu::Kernels kKernels = {count,  catalogue,    degrade,     add_noise,  centre,
                               smooth, disc_means,   tally,       power_sums, fourier,
                               moduli, paint_haloes, chi2_worker, fits_sum,   inspect};

}  // namespace wlpeaks::WLP_ISA
