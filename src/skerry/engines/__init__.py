"""What starts, watches and stops a job's nodes at a cluster."""
