"""A site is a shell and a folder at a cluster. Staging, logs and gates are written against that."""
