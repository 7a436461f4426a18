# Needs torch and scikit-learn where it runs. On one machine, first:
#   skerry clusters add examples/digits/two-nodes.yaml
name: digits
workdir: .
num_nodes: 2
envs: {EPOCHS: 30, LR: 3e-3, OMP_NUM_THREADS: 1}
resume: {signal: USR1, before: 20s}
run: torchrun train.py
