"""The I/O profile.

meter -> table -> log                     inside the job: count, share, write Petrel's lines
               -> publish                 inside the job: one small JSON file for each node
reports -> summary -> verdicts, render    wherever `skerry profile` runs: pure functions
"""
