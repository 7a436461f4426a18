# Two clusters on this machine. Their nodes are declared, so the GPUs are only counted.
name: east
type: local
nodes:
  - {name: e0, cpus: 8, accelerators: "A100:4"}
---
name: west
type: local
nodes:
  - {name: w0, cpus: 8, accelerators: "A100:4"}
