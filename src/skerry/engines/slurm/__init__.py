"""Slurm, on its login node or over ssh. Its text output is all that is read, from 20.11 on."""
