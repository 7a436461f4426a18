"""Jobs, resources, clusters and states as typed values. Nothing here does I/O."""
