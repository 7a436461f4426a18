"""`skerry apply`: Kubernetes manifests, spread over clusters and kept as they were given."""
