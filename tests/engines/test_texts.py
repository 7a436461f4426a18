"""What Skerry reads from Slurm and from vendors' tools, and what it writes for them, as text."""

import subprocess
from contextlib import suppress
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from skerry.engines.containers import Runtime
from skerry.engines.discovery import Host
from skerry.engines.engine import Launch
from skerry.engines.slurm import jobs, nodes, options
from skerry.engines.slurm.rules import Rules
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.model.images import Reference
from skerry.model.job import Job
from skerry.model.room import Devices, Room, Slot
from skerry.model.states import Cause

HPC = Cluster(name="hpc", type="slurm")
SINFO = """\
g1 gpu* mixed 8/56/0/64 512000 64000 ib,new gpu:h100:8(S:0-1),shard:16 gpu:h100:3(IDX:0,2-3),shard:0
g1 debug mixed 8/56/0/64 512000 64000 ib,new gpu:h100:8(S:0-1) gpu:h100:3(IDX:0,2-3)
g2 gpu* idle~ 0/64/0/64 512000 0 ib gpu:4,npu:ascend910b:8 gpu:(null):0(IDX:N/A),npu:0
g3 gpu* draining 8/0/56/64 512000 0 amd,new gpu:mi300x:2,gpu:1g.10gb:7 gpu:0
g4 gpu* idle* 0/64/0/64 512000 0 (null) (null) (null)
c1 cpu idle 0/64/0/64 512000 0 (null) (null) (null)
"""
RULES = """\
PartitionName=cpu Default=YES QoS=N/A MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 State=UP
PartitionName=gpu Default=NO QoS=capped MaxNodes=4 MaxTime=2-00:00:00 MinNodes=1 State=DOWN
ConstrainDevices        = yes
user|physics
assoc|physics||short||500
assoc|other||||
qos|normal|||
qos|short|04:00:00||DenyOnLimit
qos|capped||20|
qos|long|7-00:00:00|3|OverPartQOS,PartitionMaxNodes,PartitionTimeLimit
"""


def test_free_room_by_node_and_model():
    g1, g2, g3, g4 = nodes.parse(SINFO, HPC, ["gpu", "debug"], disk=7)
    assert g1.free == Room(56000, 448000 * 2**20, 7, (Devices("nvidia", "h100", (0, 1, 2, 3, 4)),))
    assert [(d.vendor, str(d)) for d in g2.free.devices + g3.total.devices] == [
        ("nvidia", "gpu:4"),
        ("ascend", "ascend910b:8"),
        ("amd", "mi300x:2"),
        ("nvidia", "1g.10gb:7"),
    ]
    assert g3.free == g4.free == Room() and g4.total.millicpus == 64000


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("--constraint=ib", "g1 g2"),
        ("-C 'ib&new'", "g1"),
        ("-Cib,new --exclusive", "g1"),
        ("--constraint [ib|amd]", "g1 g2 g3"),
        ("-C amd|ib&new", "g1 g3"),
        ("-C new&(ib|old)", "g1"),
        ("-C amd*1", "g1 g2 g3 g4"),
        ("-C of-a-plug-in", "g1 g2 g3 g4"),
    ],
)
def test_only_nodes_that_meet_the_clusters_constraint_count(option, names):
    cluster = Cluster(name="hpc", type="slurm", sbatch=[option])
    assert [node.name for node in nodes.parse(SINFO, cluster, ["gpu"], 0)] == names.split()


@pytest.mark.parametrize(
    ("entry", "limits"),
    [
        ({}, (4 * 3600, 500)),
        ({"account": "other"}, (None, None)),
        ({"partition": "gpu", "qos": "normal"}, (2 * 86400, 20)),
        ({"partition": "gpu", "qos": "long"}, (7 * 86400, 3)),
        ({"partition": "gpu, cpu"}, (4 * 3600, 500)),
    ],
)
def test_limits_of_partition_qos_and_account(entry, limits):
    rules = Rules.parse(RULES, HPC.model_copy(update=entry))
    assert (rules.max_time, rules.max_queued) == limits and rules.confines_devices
    assert bool(rules.closed) == (entry.get("partition") == "gpu")


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [("", (2, 4)), ("PartitionMaxNodes", (2, inf)), ("DenyOnLimit,PartitionMinNodes", (0, 4))],
)
def test_a_flag_of_the_qos_lifts_the_partitions_limit_on_nodes(flags, nodes):
    said = f"PartitionName=main Default=YES MinNodes=2 MaxNodes=4\nqos|normal|||{flags}\n"
    rules = Rules.parse(said, HPC)
    assert (rules.min_nodes, rules.max_nodes) == nodes


@pytest.mark.parametrize(
    ("rows", "ended", "cause", "code"),
    [
        (["FAILED 768 NonZeroExitCode"], True, Cause.EXIT, 3),
        (["FAILED 9 JobLaunchFailure"], True, Cause.EXIT, 137),
        (["OUT_OF_MEMORY 253 OutOfMemory"], True, Cause.CRASH, 137),
        (["TIMEOUT 0 TimeLimit"], True, Cause.CUT_OFF, 124),
        (["COMPLETING 0 None"], False, None, None),
        (["EXPEDITING 0 None"], False, None, None),
        (["PENDING 0 PartitionConfig"], False, Cause.REFUSED, None),
        (["PENDING 0 QOSMaxGRESPerJob"], False, Cause.REFUSED, None),
        (["PENDING 0 QOSMaxGRESPerUser"], False, None, None),
        (["PENDING 0 ReqNodeNotAvail, Reserved for maintenance"], False, None, None),
        (["COMPLETED 0 None", "PENDING 0 Dependency"], False, None, None),
        (["COMPLETED 0 None", "NODE_FAIL 0 NodeDown"], True, Cause.LOST, None),
    ],
)
def test_what_a_state_means(rows, ended, cause, code):
    output = "7_[1-9] my job RUNNING 0 None \n"
    output += "".join(f"{9 + n} skerry-a-1 {row} \n" for n, row in enumerate(rows))
    (own,) = jobs.parse(output).values()
    seen = jobs.sighting(own, has_one_partition=True)
    assert (seen.ended, *((seen.outcome or (None,) * 3)[::2])) == (ended, cause, code)


@given(st.data())
def test_a_damaged_reply_never_crashes_a_parser(data):
    def damaged(text):
        at = data.draw(st.integers(0, len(text)))
        return (
            text[:at] + data.draw(st.text(max_size=8)) + text[at + data.draw(st.integers(0, 9)) :]
        )

    nodes.parse(damaged(SINFO), HPC, ["gpu"], 0)
    Host.parse(damaged(ASCEND + ROCM + NVIDIA))
    for rows in jobs.parse(damaged("12 skerry-a-1 FAILED 768 None\n")).values():
        jobs.sighting(rows, True)
    with suppress(SkerryError):
        Rules.parse(damaged(RULES), HPC)


def test_the_options_of_sbatch():
    job = Job(run="true", name="x --nodes=9", resources={"cpus": 1.5, "memory": "1G"})
    slots = (Slot("", Devices("nvidia", "a100", (0, 1))),) * 2
    given = ["-C 'a b' --mem-per-cpu 2G --exclusive"]
    cluster = Cluster(name="hpc", type="slurm", qos="short", sbatch=given)
    launch = Launch("skerry-a-1", job, slots, time_limit=4 * 3600)
    assert options.of_job(launch, cluster, Rules.parse(RULES, cluster)) == [
        *("-C", "a b", "--exclusive", "--qos=short", "--nodes=2", "--ntasks-per-node=1"),
        *("--cpus-per-task=2", "--mem=1024M", "--gres=gpu:a100:2", "--time=240"),
    ]


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("-pgpu", "`partition`"),
        ("--exclusive --array=1-9", "cannot be set here"),
        ("exclusive", "is not an option"),
        ("--comment=a\n#SBATCH -N9", "one line"),
        ("--comment='a", "quotation"),
    ],
)
def test_options_that_would_break_a_job_are_refused(option, advice):
    with pytest.raises(ValidationError, match=advice):
        Cluster(name="hpc", type="slurm", sbatch=[option])


NVIDIA = """\
nvidia 0, GPU-a, 4, 81920, NVIDIA A100-SXM4-80GB
nvidia 1, GPU-b, 600, 81920, NVIDIA A100-SXM4-80GB
nvidia 2, GPU-c, 70000, 81920, NVIDIA A100-SXM4-80GB
computing GPU-b
"""
ROCM = """\
amd ============ ROCm System Management Interface ============
amd GPU[0]\t\t: VRAM Total Memory (B): 206141652992
amd GPU[0]\t\t: VRAM Total Used Memory (B): 190000000000
amd GPU[1]\t\t: VRAM Total Memory (B): 206141652992
amd GPU[1]\t\t: VRAM Total Used Memory (B): 297000000
amd GPU[0]\t\t: Card Series: \t\tAMD Instinct MI300X
amd GPU[1]\t\t: Card series: \t\tAMD Instinct MI300X
"""
ASCEND = """\
ascend | NPU   Name      | Health       | Power(W)  Temp(C)           Hugepages-Usage(page)|
ascend | Chip            | Bus-Id       | AICore(%) Memory-Usage(MB)  HBM-Usage(MB)        |
ascend | 0     910B3     | OK           | 90.1      40                0    / 0             |
ascend | 0               | 0000:C1:00.0 | 0         0    / 0          3400 / 65536         |
ascend +=================+==============+==================================================+
ascend | 1     910B3     | OK           | 91.2      40                0    / 0             |
ascend | 0               | 0000:C2:00.0 | 0         0    / 0          3500 / 65536         |
ascend | 2     910B3     | OK           | 92.3      40                0    / 0             |
ascend | 0               | 0000:81:00.0 | 0         0    / 0          61000/ 65536         |
ascend | 3     910B3     | Alarm        | 93.4      40                0    / 0             |
ascend | 0               | 0000:82:00.0 | 0         0    / 0          3400 / 65536         |
ascend | NPU     Chip    | Process id   | Process name       | Process memory(MB)          |
ascend | No running processes found in NPU 0                                               |
ascend | 1       0       | 4242         | python             | 100                         |
"""
TWO_CHIPS_A_CARD = """\
ascend | 1     Ascend910 | OK           | 170.0     36                0    / 0             |
ascend | 0     2         | 0000:99:00.0 | 0         0    / 0          3100 / 65536         |
ascend | 1     Ascend910 | OK           | -         36                0    / 0             |
ascend | 1     3         | 0000:9B:00.0 | 0         0    / 0          2900 / 65536         |
"""


@pytest.mark.parametrize(
    ("output", "devices", "free"),
    [
        (NVIDIA, Devices("nvidia", "A100-SXM4-80GB", (0, 1, 2)), (0,)),
        (ROCM, Devices("amd", "AMD Instinct MI300X", (0, 1)), (1,)),
        ("hygon HCU[0]\t\t: Card Series:\t\t K100_AI", Devices("hygon", "K100_AI", (0,)), (0,)),
        (
            "amd GPU[0]\t: Card Series: \tN/A\namd GPU[0]\t: GFX Version: \tgfx90a",
            Devices("amd", "gfx90a", (0,)),
            (0,),
        ),
        (
            TWO_CHIPS_A_CARD.replace("1     3", "1     2"),
            Devices("ascend", "Ascend910", (2,)),
            (2,),
        ),
        (ASCEND, Devices("ascend", "Ascend910B3", (0, 1, 2, 3)), (0,)),
        (TWO_CHIPS_A_CARD, Devices("ascend", "Ascend910", (2, 3)), (2, 3)),
    ],
)
def test_each_vendors_devices_and_which_are_in_use(output, devices, free):
    node = Host.parse(output).discovered("box")
    assert node.total.devices == (devices,) and node.free.devices[0].ids == free


@pytest.mark.parametrize(
    ("given", "whole"),
    [
        ("ubuntu", "docker.io/library/ubuntu:latest"),
        ("docker://pytorch/pytorch:2", "docker.io/pytorch/pytorch:2"),
        ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
        ("r.example.org/a:1@sha256:ab", "r.example.org/a@sha256:ab"),
    ],
)
def test_an_images_whole_name(given, whole):
    assert str(Reference.parse(given)) == whole


@pytest.mark.parametrize(
    ("program", "devices"),
    [
        ("docker", ["--gpus", '"device=2,3"']),
        ("podman", ["--device", "nvidia.com/gpu=2", "--device", "nvidia.com/gpu=3"]),
        ("singularity", ["--nv"]),
    ],
)
def test_the_arguments_that_each_runtime_gets(tmp_path, program, devices):
    recorder = tmp_path / program
    recorder.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"")
    recorder.chmod(0o755)
    slots = (Slot("", Devices("nvidia", "", (2, 3))),)
    launch = Launch("skerry-a", Job(run="true"), slots, paths={"SKERRY_INPUT_A": 'trees/a, "b"'})
    script = Runtime(str(recorder)).script(launch, "/r $(x)", "image")
    variables = {"SKERRY_DEVICES": "2,3", "SKERRY_NODE_IPS": "a\nb", "OF_HOST": "1"}
    said = subprocess.check_output(["/bin/sh", "-c", script, "-", "sh", "main"], env=variables)
    words = said.decode().split("\0")[:-1]
    assert words[-3:] == ["image", "sh", "main"] and "OF_HOST" not in words
    assert words[words.index(devices[0]) :][: len(devices)] == devices
    assert ("SKERRY_NODE_IPS" in words) == (program != "singularity")
    path = '/r $(x)/trees/a, ""b""'
    assert f'type=bind,"source={path}","target={path}",readonly' in words


def test_a_container_that_was_given_no_gpu_gets_none_from_its_image():
    launch = Launch("skerry-a", Job(run="true"), (Slot(""),))
    assert "--env NVIDIA_VISIBLE_DEVICES=void" in Runtime("/docker").script(launch, "/r", "cuda")
