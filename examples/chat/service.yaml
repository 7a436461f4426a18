# A small language model on CPUs, with prefill and decode in separate processes.
# Needs torch and transformers where it runs.
kind: service
name: chat
workdir: .
inputs: {model: "hf://HuggingFaceTB/SmolLM2-135M-Instruct"}
resources: {cpus: 0.5}
envs: {OMP_NUM_THREADS: 1}
health: /health
run: python serve.py
roles:
  prefill: {instances: 2}
  decode: {instances: 1}
  router: {after: [prefill, decode], entry: true}
