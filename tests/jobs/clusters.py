def declared(name, nodes=1, accelerators="A100:4", **more):
    """A local cluster with made-up nodes."""
    node = {"cpus": 16, "memory": "64GiB", "accelerators": accelerators}
    listed = [{"name": f"{name}{index}"} | node for index in range(nodes)]
    return {"name": name, "type": "local", "nodes": listed, **more}


def pair():
    return declared("pair", nodes=2)


def wait_for(file):
    """Shell text that holds a job until the test makes this file."""
    return f"until [ -e {file} ]; do sleep 0.05; done"
