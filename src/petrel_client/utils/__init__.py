"""What the Petrel SDK offers beside storage."""
