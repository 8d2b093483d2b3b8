#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=2
#SBATCH -o hosts.out

srun sh -c 'echo "task $SLURM_PROCID is number $SLURM_LOCALID on host $SLURM_NODEID"' | sort
