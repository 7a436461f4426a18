"""Train a small network on scikit-learn's digits, with one process for each node or GPU.

It writes a checkpoint when it gets SIGUSR1 and at the end, and goes on from one that it finds.
"""

import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn

EPOCHS = int(os.environ.get("EPOCHS", "30"))
LR = float(os.environ.get("LR", "3e-3"))
REST = float(os.environ.get("REST", "0"))  # seconds after each epoch, to stand in for a long job


def network():
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 8 * 8, 10),
    )


def digits():
    """Images and labels for training, and every fifth for testing."""
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    images, is_test = images.float() / 16, torch.arange(len(labels)) % 5 == 0
    return (images[~is_test], labels[~is_test]), (images[is_test], labels[is_test])


def accuracy(model, images, labels):
    return (model(images).argmax(1) == labels).float().mean().item()


def main():
    warnings = []
    signal.signal(signal.SIGUSR1, lambda *_: warnings.append(1))
    has_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
    dist.init_process_group("nccl" if has_gpu else "gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    (images, labels), test = ([part.to(device) for part in split] for split in digits())

    torch.manual_seed(0)
    model = network().to(device)
    optimizer = torch.optim.Adam(model.parameters(), LR)
    file, epoch = Path(os.environ["SKERRY_OUTPUT"], "checkpoint.pt"), 0
    if file.exists():
        saved = torch.load(file, map_location=device)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        epoch = saved["epoch"]
    print(f"process {rank} of {size} on {device}, from epoch {epoch}")

    shared = nn.parallel.DistributedDataParallel(model)
    must_stop = torch.zeros(1, device=device)
    while epoch < EPOCHS and not must_stop:
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch))
        for batch in order[: len(order) // size * size][rank::size].split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(shared(images[batch]), labels[batch]).backward()
            optimizer.step()
        epoch += 1
        time.sleep(REST)
        dist.all_reduce(must_stop.fill_(len(warnings)))  # all stop after the same epoch

    if rank == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
        torch.save(state, file.with_suffix(".part"))
        file.with_suffix(".part").replace(file)
        print(f"epoch {epoch}: accuracy {accuracy(model, *test):.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
