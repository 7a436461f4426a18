name: pair
type: local
nodes:
  - {name: n0, cpus: 1}
  - {name: n1, cpus: 1}
