"""Where a tree's files can be had: the store, a bucket, the Hugging Face Hub or another site."""
