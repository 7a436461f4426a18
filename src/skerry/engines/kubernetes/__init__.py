"""Kubernetes: one Indexed Job for each submission, followed through watches."""
