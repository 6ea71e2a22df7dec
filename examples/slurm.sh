#!/bin/bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=32
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=1G
#SBATCH --time=02:00:00
#SBATCH --requeue

# Rank 0 hands out the work and writes the output. Every other rank measures maps on one core.
# If the job is killed or requeued, this same command carries on from summaries.h5.partial.
srun wlpeaks measure "$SCRATCH/suite" -o "$SCRATCH/summaries.h5" --survey lsst --mpi
