"""A Kubernetes cluster as a site: its API, and a shell in a small pod that mounts the folder."""
