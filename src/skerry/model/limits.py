"""Limits on what users send, each far above real use. docs/job-file.md lists them."""

MAX_FILE_BYTES = 1024**2
MAX_NESTING = 32
MAX_VALUES = 200_000
MAX_NODES = 10_000
MAX_REPLICAS = 100_000
MAX_JOBS_PER_SUBMIT = 10_000
MAX_VARIABLE_BYTES = 120 * 1024  # Linux refuses to start a program with one of 128 KiB
MAX_TREE_ENTRIES = 10_000_000
MAX_REQUEST_BYTES = 64 * 1024**2
MAX_MANIFEST_BYTES = 2 * 1024**3
