"""Petrel has a loader of its own. PyTorch's takes its place."""

from torch.utils.data import DataLoader

__all__ = ["DataLoader"]
