#!/bin/sh
# One task of a Slurm job array. Usage: sbatch --array=1-N configs/array.sh N CONFIG [options of `pipeline run`]
# Without --array it is the final run, which fills any gaps and writes the report.
# Options on the command line of sbatch override these.
#SBATCH --job-name=pipeline
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00

# N is an argument because SLURM_ARRAY_TASK_COUNT changes when only some parts are submitted again.
part_count=$1
shift
if [ -n "$SLURM_ARRAY_TASK_ID" ]; then
  set -- "$@" --part "$SLURM_ARRAY_TASK_ID/$part_count"
fi
exec "${PIPELINE:-pipeline}" run --workers "${SLURM_CPUS_PER_TASK:-1}" --set cluster.kind=local "$@"
