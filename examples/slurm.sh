#!/bin/bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=32
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Usage: sbatch slurm.sh SUITE OUTPUT.h5
#
# Rank 0 hands out the work and writes the output. Every other rank measures maps on one core.
# Slurm requeues the job after a node fails or it is preempted, but not at its time limit: then
# submit it again. Either way it carries on from OUTPUT.h5.partial.
#
# The first --mpi is srun's, and must suit the MPI that mpi4py uses: usually pmix for Open MPI, pmi2
# for MPICH and Intel MPI, or cray_shasta. `srun --mpi=list` shows what the cluster has.
srun --mpi=pmix --kill-on-bad-exit=1 \
  wlpeaks measure "${1:?give a suite}" -o "${2:?give an output}" --survey lsst --mpi
