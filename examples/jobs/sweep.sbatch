#!/bin/bash
#SBATCH --job-name=sweep
#SBATCH --array=1-5:2%2        # 1, 3 and 5, two at a time
#SBATCH --time=10              # minutes
#SBATCH --mem=200M
#SBATCH --output=logs/%x-%2a.out
#LULL --retries 1

echo "seed $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT"
