#!/bin/sh
# One build, spread over a Slurm job array. In the project's folder, on a disk that all nodes have:
#   sbatch --array=1-8 --cpus-per-task=16 shards.sbatch opencv-cuda --cuda-arch 8.6
# Name the card, since the nodes may have different ones or none.
#SBATCH --job-name=kiln
set -eu
export KILN_REMOTE_CCACHE="${KILN_REMOTE_CCACHE:-$PWD/shares}"

if [ -z "${SLURM_ARRAY_TASK_ID:-}" ]; then
  exec kiln install smoke "$@"
fi
number=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
if [ "$number" = 1 ]; then
  # This script once more, when the shards have ended in any way.
  env -u SLURM_ARRAY_TASK_ID sbatch --dependency="afterany:$SLURM_ARRAY_JOB_ID" \
    --partition="$SLURM_JOB_PARTITION" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$0" "$@"
fi
exec kiln build --shard "$number/$SLURM_ARRAY_TASK_COUNT" "$@"
