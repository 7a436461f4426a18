"""Plain ssh hosts, and the commands that add and check clusters over ssh."""

import subprocess
from contextlib import closing

import pytest

from skerry.engines.engine import Launch
from skerry.engines.registry import engine_for
from skerry.home import Home
from skerry.model.cluster import Cluster
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.sites.shell import Shell
from skerry.sites.ssh import SshSite


def test_devices_are_discovered_and_one_in_use_is_not_given_out(skerry, own_slurm):
    rows = "0, a, 80000, 81920, NVIDIA H100\\n1, b, 1, 81920, NVIDIA H100\\n"
    tool = f'case $1 in --query-gpu=*) printf "{rows}" ;; esac'
    folder = "/usr/local/bin"
    own_slurm.lab.on(
        "n2", f"mount -t tmpfs none {folder}; cd {folder}; echo '{tool}' >nvidia-smi; chmod +x *"
    )
    (added,) = skerry.add_clusters(own_slurm.hosts())
    assert (added["total"]["accelerators"], added["free"]["accelerators"]) == (
        {"H100": 2},
        {"H100": 1},
    )
    job = {"resources": {"accelerators": "H100:1"}, "run": "echo $(hostname) $CUDA_VISIBLE_DEVICES"}
    assert skerry.run(job).stdout == "n2 1\n"


def test_a_retry_finds_the_merged_output_on_every_host(skerry, slurm):
    skerry.add_clusters(slurm.hosts())
    script = """cd $SKERRY_OUTPUT
        [ $SKERRY_ATTEMPT = 2 ] || { touch $SKERRY_NODE_RANK; sleep 1; exit 1; }; echo *"""
    said = skerry.run(
        {"num_nodes": 2, "retries": 1, "resources": {"cpus": 0.1}, "run": script}
    ).stdout
    assert said.count("0 1\n") == 2


@pytest.mark.parametrize("is_given", [True, False])
def test_hosts_that_share_their_folder_after_all_work_too(skerry, slurm, is_given):
    entry = slurm.hosts(slurm.name, root=slurm.root)
    if not is_given:
        del entry["root"]
    skerry.add_clusters(entry)
    skerry.write("code/note", "hello")
    job = {"num_nodes": 2, "workdir": "code", "resources": {"cpus": 0.1}}
    job |= {"prepare": "sleep 0.5; cat note >>$SKERRY_PREPARED/note"}
    job |= {"run": "cp $SKERRY_PREPARED/note $SKERRY_OUTPUT/$SKERRY_NODE_RANK"}
    skerry.run(job, "--output", "out")
    assert [file.read_text() for file in (skerry.folder / "out").iterdir()] == ["hello"] * 2


def test_all_calls_share_one_connection_whatever_the_users_configuration(skerry, own_slurm):
    odd = "RemoteCommand tmux\nRequestTTY force\nLocalForward 1 localhost:1\n"
    config = skerry.write("config", f"{odd}Include {own_slurm.ssh_config}\n")
    own_slurm.user("echo 'echo Welcome to the cluster' >home/.bashrc")
    log = own_slurm.lab.folder / "log/head-sshd.log"
    before = log.read_text().count("Accepted")
    skerry.add_clusters(own_slurm.cluster(ssh_config=str(config)))
    skerry.write("code/note", "hello\n")
    assert (
        skerry.run({"workdir": "code", "replicas": 8, "run": "cat note"}).stdout.count("hello") == 8
    )
    assert log.read_text().count("Accepted") == before + 1


def test_a_port_of_a_job_is_reached_through_the_login_node(skerry, slurm, monkeypatch):
    skerry.client.home.create()
    monkeypatch.setenv("SKERRY_HOME", str(skerry.home))
    channel = engine_for(Cluster(**slurm.cluster()), print).dial("", (), "n2", 22)
    assert channel.receive(30).startswith(b"SSH-2.0")
    channel.close()


@pytest.mark.parametrize("kind", ["cluster", "hosts"])
def test_exec_opens_a_shell_at_a_terminal(skerry, slurm, kind):
    skerry.add_clusters(getattr(slurm, kind)())
    job = skerry.submit({"run": "echo ready; sleep 600"})
    skerry.await_log(job, "ready", 60)
    typed = "[ -t 0 ] && echo job $SKERRY_JOB_ID at a terminal; exit 5\n"
    at_terminal = ["script", "--quiet", "--return", "--command", f"skerry exec {job}", "/dev/null"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(at_terminal, env=skerry.env, **pipes) as terminal:
        print(typed, file=terminal.stdin, flush=True)
        assert f"job {job} at a terminal" in terminal.stdout.read()
    assert terminal.returncode == 5


def test_many_terminals_leave_skerry_its_own_sessions(skerry, slurm):
    skerry.add_clusters(slurm.hosts(hosts=["n1"]))
    job = skerry.submit({"run": "echo ready; sleep 600"})
    skerry.await_log(job, "ready", 60)
    terminals = []
    try:
        for _ in range(13):  # sshd allows ten on a connection
            terminals.append(skerry.start("exec", job, "sh", "-c", "echo in; exec sleep 600"))
            assert terminals[-1].stdout.readline() == "in\n"
        skerry.write("code/large", "x" * 1_000_000)
        assert skerry.run({"workdir": "code", "run": "ls"}).stdout == "large\n"
    finally:
        for terminal in terminals:
            terminal.kill()
            terminal.wait()


def test_add_tells_a_login_node_from_plain_hosts(skerry, own_slurm):
    own_slurm.admin("scontrol update PartitionName=main Default=NO")
    access = "--ssh-config", own_slurm.ssh_config
    text = skerry("clusters", "add", "--ssh", "login", *access, "--name", "hpc", "--dry-run").stdout
    assert "type: slurm\n" in text and "partition: main\n" in text
    assert skerry.add_clusters(text)[0]["total"]["accelerators"] == {"a100": 8, "ascend910": 8}
    (added,) = skerry.json("clusters", "add", "--ssh", "n1", "--ssh", "n2", *access)
    assert (added["name"], added["type"], len(added["nodes"])) == ("n1", "ssh", 2)
    for name in ("hpc", "n1"):
        assert skerry.run({"run": "id -un"}, "--on", name).stdout == "lab\n"
    taken = skerry("clusters", "add", "--ssh", "n2", *access, "--name", "hpc", code=2)
    assert "already" in taken.stderr


@pytest.mark.xdist_group("lab")
def test_add_from_a_kubeconfig(skerry, kube):
    more = "--host-path", kube.entry["host_path"], "--default-image", kube.entry["default_image"]
    env = {"KUBECONFIG": str(kube.kubeconfig)}
    (added,) = skerry.json("clusters", "add", "--from-kubeconfig", *more, env=env)
    assert added["entry"]["namespace"] == kube.namespace
    job = {"resources": {"cpus": 0.1}, "run": "echo hello"}
    assert skerry.run(job, "--on", added["name"]).stdout == "hello\n"


def test_check_says_what_to_mend(skerry, slurm):
    skerry.add_clusters(
        slurm.hosts("locked", root="/etc/skerry"), slurm.cluster(init="module load nothing")
    )
    failed = {
        name: [(one["what"], one["advice"]) for one in findings if one["problem"]]
        for name, findings in skerry.json("clusters", "check", code=1).items()
    }
    assert failed["locked"][0] == (
        "n1: a shell opens in its folder",
        "set `root` to a folder that you may write to",
    )
    assert [what for what, _ in failed["hpc"]] == ["`init` succeeds"]
    said = skerry.run({"run": "true"}, "--on", "hpc", code=127)
    assert "the cluster's init failed" in said.stdout
    slurm.await_clean()


@pytest.mark.parametrize(
    ("complaint", "code", "said"),
    [
        ("fatal: Could not establish a configuration source", 0, "type: ssh"),
        ("Unable to contact slurm controller", 1, "it has Slurm, which does not answer"),
    ],
)
def test_a_host_with_slurms_commands_and_no_answer_from_them(
    skerry, own_slurm, complaint, code, said
):
    sinfo = f"echo 'sinfo: {complaint}' >&2; exit 1"
    shim = (
        f'mount -t tmpfs none /usr/local/bin; cd /usr/local/bin; echo "{sinfo}" >sinfo; chmod +x *'
    )
    own_slurm.lab.on("n2", shim)
    access = "--ssh", "n2", "--ssh-config", own_slurm.ssh_config
    done = skerry("clusters", "add", *access, "--dry-run", code=code)
    assert said in done.stdout + done.stderr


@pytest.mark.parametrize("kind", ["hosts", "cluster"])
def test_each_step_is_one_round_trip_to_each_site(skerry, slurm, monkeypatch, kind):
    skerry.client.home.create()
    monkeypatch.setenv("SKERRY_HOME", str(skerry.home))
    calls, call = [], Shell.call
    monkeypatch.setattr(Shell, "call", lambda *given: calls.append(given) or call(*given))

    def trips(step, *arguments):
        calls.clear()
        step(*arguments)
        return len(calls)

    launch = Launch("skerry-a", Job(run="sleep 60"), (Slot("n1"), Slot("n2")))
    with closing(engine_for(Cluster(**getattr(slurm, kind)()), print)) as engine:
        engine.survey()
        assert trips(engine.survey) == len(engine.sites)
        assert trips(engine.submit, launch, False) == len(engine.sites)
        assert trips(engine.poll, engine.sites[0]) == 1
        assert trips(engine.beside, launch.name, launch.slots, 0, ["true"], False) == 0
        assert trips(engine.stop, launch.name, launch.slots) == len(engine.sites)
        for site in engine.sites:
            site.remove("jobs")  # which lets go of a wrapper that the stop came too early for


def test_aes_gcm_is_preferred_among_the_ciphers_that_the_user_allows(tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "home"))
    Home().create()
    (config := tmp_path / "config").write_text("Ciphers aes256-ctr,aes256-gcm@openssh.com\n")
    command = SshSite("box", "/root", "box.invalid", str(config), "box").login_command()
    assert " -oCiphers=aes256-gcm@openssh.com,aes256-ctr " in command[-1]
