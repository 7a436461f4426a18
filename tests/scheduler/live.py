"""Clusters and jobs for tests of the real server. Jobs end when the test says so."""

import os
from collections import Counter
from itertools import count


class Sites:
    def __init__(self, skerry, model="A100"):
        self.skerry, self.model = skerry, model
        self._flags, self._numbers = {}, count()

    def entry(self, name, gpus, nodes=1, **more):
        node = {"cpus": 16, "memory": "64GiB", "accelerators": f"{self.model}:{gpus}"}
        declared = [{"name": f"n{number}", **node} for number in range(nodes)]
        root = str(self.skerry.folder.parent / name)
        return {"name": name, "type": "local", "root": root, "nodes": declared, **more}

    def add(self, *entries):
        self.skerry.add_clusters(*entries)

    def data(self, name, megabytes):
        file = self.skerry.write(f"{name}/samples")
        os.truncate(file, megabytes * 2**20)
        return f"./{name}"

    def job(self, gpus=1, run="echo on $SKERRY_CLUSTER", **more):
        resources = {"accelerators": f"{self.model}:{gpus}"} if gpus else {}
        return {"resources": resources, "run": run, **more}

    def ran(self, job):
        """How many of its replicas have begun on each cluster."""
        begun = [line for line in self.skerry.history(job) if line.startswith("running on ")]
        return Counter(line.split()[2] for line in begun)

    def run(self, job, **placement):
        job = self.skerry.submit(job | {"placement": placement} if placement else job)
        assert self.skerry.wait(job, 120).state == "succeeded", self.skerry.status(job)
        return self.ran(job)

    def start(self, **terms):
        """A job on a local cluster that runs until `end`."""
        flag = self.skerry.folder / f"end-{next(self._numbers)}"
        job = self.skerry.submit(self.job(run=f"until [ -e {flag} ]; do sleep 0.2; done", **terms))
        self._flags[job] = flag
        self.skerry.await_state(job, "running")
        return job

    def end(self, job):
        self._flags[job].touch()

    def free(self, clusters):
        return [[node["free"] for node in cluster["nodes"]] for cluster in clusters]
