"""Other tools' files in, Skerry's out."""
