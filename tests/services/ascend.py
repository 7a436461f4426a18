"""Declared Ascend nodes."""


def hccn_conf(node, devices=8, network=192):
    lines = (
        f"address_{n}={network}.168.{node}.{n + 1}\nnetmask_{n}=255.0.0.0\n" for n in range(devices)
    )
    return "".join(lines)


def add_cluster(skerry, nodes=3):
    listed = [
        {
            "name": f"n{node}",
            "cpus": 16,
            "accelerators": "Ascend910B:8",
            "hccn_conf": str(skerry.write(f"hccn{node}.conf", hccn_conf(node))),
        }
        for node in range(nodes)
    ]
    skerry.add_clusters({"name": "ascend", "type": "local", "nodes": listed})


def devices_of(servers):
    return [
        (server["server_id"], device["device_id"], device["device_ip"], device["rank_id"])
        for server in servers
        for device in server["device"]
    ]
