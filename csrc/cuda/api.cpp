#include "cuda/api.hpp"

#include <numeric>

#include "cuda/session.hpp"

namespace wlpeaks::cuda {
namespace {

int64_t pixel_bytes(const Maps& maps) { return maps.is_double ? 8 : 4; }
int64_t map_bytes(const Maps& maps) { return maps.pixels() * pixel_bytes(maps); }

Maps maps_on_device(Session& session, Maps maps) {
  maps.data = session.on_device(maps.data, maps.count * map_bytes(maps));
  maps.mask = session.on_device(maps.mask, (maps.mask_stride ? maps.count : 1) * maps.pixels());
  return maps;
}

Noise noise_on_device(Session& session, Noise noise, const Maps& maps) {
  noise.draws = session.on_device(noise.draws, noise.count * sizeof(Draw));
  noise.scatter = session.on_device(noise.scatter, noise.planes * maps.pixels() * sizeof(float));
  return noise;
}

Search plan_on_device(Session& session, Search search) {
  search.measures =
      session.table(search.measures, (search.n_measures + search.n_second_axes) * sizeof(Measure));
  search.table = session.table(search.table, search.table_size * pixel_bytes(search.maps));
  search.weights.data =
      session.on_device(search.weights.data, search.maps.pixels() * sizeof(float));
  return search;
}

// Calls launch(maps, noise, out, scratch, queue) on parts of a job, with a result of out_each bytes
// for each map or each draw. Draws may name any map, so all of their maps go to the device first.
template <class Launch>
void over_results(Session& session, Maps maps, Noise noise, void* out, int64_t out_each,
                  int64_t scratch_each, Launch launch) {
  const Items results{out, out_each, true};
  if (noise.draws) {
    maps = maps_on_device(session, maps);
    noise.scatter = session.on_device(noise.scatter, noise.planes * maps.pixels() * sizeof(float));
    session.run(noise.count, {{noise.draws, sizeof(Draw)}, results}, scratch_each,
                [&](int64_t count, void* const* at, const Queue& queue) {
                  noise.draws = static_cast<const Draw*>(at[0]);
                  noise.count = count;
                  launch(maps, noise, at[1], at[2], queue);
                });
    return;
  }
  if (!maps.mask_stride) maps.mask = session.on_device(maps.mask, maps.pixels());
  session.run(maps.count, {{maps.data, map_bytes(maps)}, {maps.mask, maps.mask_stride}, results},
              scratch_each, [&](int64_t count, void* const* at, const Queue& queue) {
                maps.data = at[0];
                maps.mask = static_cast<const uint8_t*>(at[1]);
                maps.count = count;
                launch(maps, noise, at[2], at[3], queue);
              });
}

}  // namespace

std::vector<Memory> upload(const std::vector<Bytes>& arrays, const Execution& execution) {
  return Session(execution).upload(arrays);
}

void download(const std::vector<Bytes>& arrays, const Execution& execution) {
  Session(execution).download(arrays);
}

Memory densify(int device, const Strided& array, int bytes) {
  int64_t size = 1;
  for (int axis = 0; axis < array.dims; ++axis) size *= array.shape[axis];
  Memory copy = allocate(device, size * bytes);
  const Execution execution{device, {}, true, {}};
  const Session session(execution);
  launch_densify(array, size, bytes, copy.get(), session.queue());
  session.finish();
  return copy;
}

// Noise is a kernel of its own, so that no halo draws it again and each Philox call serves four
// pixels, whatever the maps' width.
void count_peaks(const Search& host_search, int64_t* counts, const Execution& execution) {
  Session session(execution);
  Search search = plan_on_device(session, host_search);
  const int64_t scratch_each = search.noise.draws ? map_bytes(search.maps) : 0;
  search.noise = {};
  over_results(
      session, host_search.maps, host_search.noise, counts, search.row_length() * sizeof *counts,
      scratch_each,
      [&](const Maps& maps, const Noise& noise, void* out, void* scratch, const Queue& queue) {
        search.maps = maps;
        if (noise.draws) {
          launch_noise(maps, noise, scratch, queue);
          search.maps = {scratch, maps.is_double, false, noise.count, maps.ny, maps.nx};
        }
        launch_count(search, static_cast<int64_t*>(out), queue);
      });
}

void find_peaks(const Search& host_search, const MakeColumns& make_columns,
                const Execution& execution) {
  Session session(execution);
  const bool stays = session.is_resident(host_search.maps.data);
  Search search = plan_on_device(session, host_search);
  search.maps = maps_on_device(session, search.maps);
  const Queue queue = session.queue();

  std::vector<int64_t> runs(catalogue_runs(search, queue) + 1);
  const int64_t run_bytes = (runs.size() - 1) * sizeof(int64_t);
  auto* device_runs = static_cast<int64_t*>(session.temporary(run_bytes));
  launch_catalogue(search, {device_runs, nullptr}, queue);
  check(cudaMemcpyAsync(runs.data() + 1, device_runs, run_bytes, cudaMemcpyDeviceToHost,
                        queue.stream));
  session.wait();
  std::partial_sum(runs.begin(), runs.end(), runs.begin());
  check(cudaMemcpyAsync(device_runs, runs.data(), run_bytes, cudaMemcpyHostToDevice, queue.stream));

  const std::vector<void*> columns = make_columns(runs.back());
  const auto bytes = [&](size_t i) { return runs.back() * (i < 2 ? 8 : pixel_bytes(search.maps)); };
  std::vector<void*> targets = columns;
  for (size_t i = 0; i < columns.size() && !stays; ++i) targets[i] = session.temporary(bytes(i));
  launch_catalogue(search,
                   {device_runs, session.on_device(targets.data(), targets.size() * sizeof(void*))},
                   queue);
  for (size_t i = 0; i < columns.size() && !stays; ++i) {
    check(cudaMemcpyAsync(columns[i], targets[i], bytes(i), cudaMemcpyDeviceToHost, queue.stream));
  }
  session.wait();
}

void degrade(const Maps& maps, int factor, void* out, const Execution& execution) {
  Session session(execution);
  const int64_t out_each = pixel_bytes(maps) * (maps.ny / factor) * (maps.nx / factor);
  over_results(session, maps, {}, out, out_each, 0,
               [&](const Maps& part, const Noise&, void* to, void*, const Queue& queue) {
                 launch_degrade(part, factor, to, queue);
               });
}

void add_noise(const Maps& maps, const Noise& noise, void* out, const Execution& execution) {
  Session session(execution);
  over_results(session, maps, noise, out, map_bytes(maps), 0,
               [&](const Maps& all, const Noise& part, void* to, void*, const Queue& queue) {
                 launch_noise(all, part, to, queue);
               });
}

void smooth(const Maps& maps, const Smoothing& host_smoothing, void* out,
            const Execution& execution) {
  Session session(execution);
  Smoothing smoothing = host_smoothing;
  smoothing.taps = session.table(smoothing.taps, (smoothing.radius + 1) * pixel_bytes(maps));
  over_results(session, maps, {}, out, map_bytes(maps),
               smoothing_scratch(maps, smoothing, session.queue()),
               [&](const Maps& part, const Noise&, void* to, void* scratch, const Queue& queue) {
                 launch_smooth(part, smoothing, scratch, to, queue);
               });
}

void disc_means(const Maps& maps, const Disc& host_disc, void* out, const Execution& execution) {
  Session session(execution);
  Disc disc = host_disc;
  disc.heights = session.table(disc.heights, (disc.radius + 1) * sizeof *disc.heights);
  over_results(session, maps, {}, out, map_bytes(maps), 0,
               [&](const Maps& part, const Noise&, void* to, void*, const Queue& queue) {
                 launch_disc_means(part, disc, to, queue);
               });
}

void tally(const LevelJob& host_job, double* out, const Execution& execution) {
  Session session(execution);
  LevelJob job = host_job;
  job.thresholds = session.table(job.thresholds, job.n_thresholds * pixel_bytes(job.maps));
  over_results(session, host_job.maps, {}, out, job.row_length() * sizeof *out, 0,
               [&](const Maps& part, const Noise&, void* to, void*, const Queue& queue) {
                 job.maps = part;
                 launch_tally(job, static_cast<double*>(to), queue);
               });
}

void chi2(const Chi2Job& host_job, const Execution& execution) {
  Session session(execution);
  Chi2Job job = host_job;
  const int64_t row_bytes = job.bins * sizeof(double);
  job.means = session.on_device(job.means, job.templates * row_bytes);
  job.factors = session.on_device(job.factors, job.templates * row_bytes * job.bins);
  session.run(job.count,
              {{job.data, row_bytes},
               {job.lowest, 8, true},
               {job.best, 8, true},
               {job.all, job.all ? int64_t(job.templates) * 8 : 0, true}},
              0, [&](int64_t count, void* const* at, const Queue& queue) {
                job.count = count;
                job.data = static_cast<const double*>(at[0]);
                job.lowest = static_cast<double*>(at[1]);
                job.best = static_cast<int64_t*>(at[2]);
                job.all = static_cast<double*>(at[3]);
                launch_chi2(job, queue);
              });
}

void centre(const Centring& host_job, void* out, int64_t* areas, const Execution& execution) {
  Session session(execution);
  const Centring job{maps_on_device(session, host_job.maps),
                     noise_on_device(session, host_job.noise, host_job.maps), host_job.fill};
  void* totals = session.temporary(job.results() * (job.runs() + 1) * sizeof(RunTotal));
  launch_centre(job, static_cast<RunTotal*>(totals), out, areas, session.queue());
  session.finish();
}

void mix(const Mixture& mixture, void* out, const Execution& execution) {
  const Session session(execution);
  launch_mix(mixture, out, session.queue());
  session.finish();
}

void add_galaxies(const Maps& maps, const Noise& noise, const Galaxies& galaxies, void* out,
                  const Execution& execution) {
  Session session(execution);
  launch_galaxies(maps, noise_on_device(session, noise, maps), galaxies, out, session.queue());
  session.finish();
}

void power_sums(const Maps& maps, PowerSums* out, const Execution& execution) {
  Session session(execution);
  over_results(session, maps, {}, out, runs_of(maps) * sizeof *out, 0,
               [&](const Maps& part, const Noise&, void* to, void*, const Queue& queue) {
                 launch_power_sums(part, static_cast<PowerSums*>(to), queue);
               });
}

void band_sums(const BandSums& job, double* out, const Execution& execution) {
  const Session session(execution);
  launch_band_sums(job, out, session.queue());
  session.finish();
}

}  // namespace wlpeaks::cuda
