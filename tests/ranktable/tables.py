"""Small valid tables of each dialect, for tests to spoil."""

import json
from copy import deepcopy


def device(host, number, **more):
    return {"device_id": str(number), "device_ip": f"10.1.{host}.{number + 1}", **more}


def hccl(servers=2, devices=2):
    return {
        "status": "completed",
        "version": "1.0",
        "server_count": str(servers),
        "server_list": [
            {
                "server_id": f"n{n}",
                "device": [device(n, d, rank_id=str(n * devices + d)) for d in range(devices)],
            }
            for n in range(servers)
        ],
    }


def super_pods(*members):
    """One super pod for each tuple of server numbers."""
    table = hccl(sum(map(len, members))) | {"version": "1.2"}
    for server in table["server_list"]:
        for entry in server["device"]:
            entry["super_device_id"] = str(100 + int(entry["rank_id"]))
    table["super_pod_list"] = [
        {"super_pod_id": str(pod), "server_list": [{"server_id": f"n{n}"} for n in servers]}
        for pod, servers in enumerate(members)
    ]
    return table


def group_list(instances, **counts):
    group = {"group_name": "", "instance_count": str(len(instances)), "instance_list": instances}
    return {"status": "completed", "group_count": "1", "group_list": [group | counts]}


def cloud():
    pods = [
        {"pod_name": f"p{n}", "server_id": f"n{n}", "devices": [device(n, 1), device(n, 0)]}
        for n in (9, 10)
    ]
    return group_list(pods, device_count="4")


def lab():
    instances = [
        {"rank_id": str(rank), "server_id": f"n{rank // 2}", "devices": [device(rank // 2, rank)]}
        for rank in range(4)
    ]
    top = {"deploy_mode": "lab", "para_plane_nic_location": "device"}
    return group_list(instances, device_num="4", server_num="2") | top


def platform():
    """A scheduler, then pods 1 and 2 on host n1, and pods 3 and 4 on host n2."""
    pods = [(0, []), (1, [0, 1]), (1, [2, 3]), (2, [0, 1]), (2, [2, 3])]
    groups = [
        {
            "group_id": str(position),
            "server_count": "1",
            "server_list": [
                {
                    "server_id": f"n{host}",
                    "server_ip": f"172.16.0.{position + 1}",
                    "device": [device(host, number) for number in numbers],
                }
            ],
        }
        for position, (host, numbers) in enumerate(pods)
    ]
    return {"version": "1.0", "status": "completed", "server_group_list": groups}


def hccn_conf(host, devices=8):
    return "".join(
        f"address_{n}=10.1.{host}.{n + 1}\nnetmask_{n}=255.255.0.0\n" for n in range(devices)
    )


def annotation(host, numbers, super_pod=-1, super_ids=None):
    devices = [
        device(host, number, super_device_id=str(super_ids[index]) if super_ids else "-2")
        for index, number in enumerate(numbers)
    ]
    address = f"10.0.0.{host}"
    names = {"pod_name": f"pod-{numbers[0]}", "server_id": address, "host_ip": address}
    return json.dumps(names | {"super_pod_id": super_pod, "rack_id": 0, "devices": devices})


REMOVED = object()


def changed(table, path, value):
    """A copy with the value at a path such as `$.server_list[0].server_id`."""
    table = deepcopy(table)
    steps = path.replace("[", ".").replace("]", "").split(".")[1:]
    *parents, last = (int(step) if step.isdigit() else step for step in steps)
    holder = table
    for step in parents:
        holder = holder[step]
    if value is REMOVED:
        del holder[last]
    else:
        holder[last] = value
    return table


def paths(value, path="$"):
    """The path of everything inside a JSON value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            inner = f"{path}.{key}" if isinstance(value, dict) else f"{path}[{key}]"
            yield inner
            yield from paths(item, inner)


def ranks(table):
    """(server, device, rank) for each device of a table with a server_list."""
    return [
        (server["server_id"], int(entry["device_id"]), int(entry["rank_id"]))
        for server in table["server_list"]
        for entry in server["device"]
    ]
