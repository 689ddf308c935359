#!/bin/sh
# Trains a job on one MPI rank a node: sbatch examples/slurm/train.sbatch JOB.json DIR
#
# The job's files should be where every node sees them. Slurm's SIGTERM at the time limit makes rank
# 0 write a checkpoint, so the same command submitted again carries on.
#SBATCH --job-name=sheaf
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
set -eu

export OPENBLAS_NUM_THREADS=1

# Where Slurm lacks PMIx, use `mpirun --bind-to none` in place of `srun` and its options.
exec srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "${SHEAF_MPI:-build/sheaf-mpi}" train "$1" --out "$2" --resume --threads "$SLURM_CPUS_PER_TASK"
