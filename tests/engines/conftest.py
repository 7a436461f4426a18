from tests.slurm_lab import slurm, slurm_lab

__all__ = ["slurm", "slurm_lab"]
