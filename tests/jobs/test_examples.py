import runpy

from tests.driver import PROJECT

DIGITS = PROJECT / "examples/digits"


def test_a_bare_torchrun_trains_over_two_nodes(skerry):
    import torch  # slow to load, so not while tests are collected

    skerry("clusters", "add", DIGITS / "two-nodes.yaml")
    done = skerry("run", DIGITS / "job.yaml", "--output", "out", timeout=280)
    assert "[rank 1] process 1 of 2 on cpu" in done.stdout
    example = runpy.run_path(str(DIGITS / "train.py"))
    model = example["network"]()
    model.load_state_dict(torch.load(skerry.folder / "out/checkpoint.pt")["model"])
    assert example["accuracy"](model, *example["digits"]()[1]) > 0.95
