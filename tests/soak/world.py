"""Two servers, PostgreSQL and three real clusters, with all the ways in which they can be hurt."""

import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.postgres import PostgresServer
from tests.slurm_lab import own_lab
from tests.soak.wire import Wire
from tests.team_driver import Team


class World(ExitStack):
    def open(self, folder):
        # The lab's machines see this path, so jobs everywhere can write their own record there.
        self.tally = Path(tempfile.mkdtemp(prefix="skerry-soak-", dir="/var/tmp"))
        self.tally.chmod(0o777)
        self.callback(shutil.rmtree, self.tally)
        self.slurm = slurm = self.enter_context(own_lab())
        self.postgres = self.enter_context(closing(PostgresServer()))
        self.team = team = self.enter_context(closing(Team(folder, self.postgres.new_database())))
        team.add_server()
        self.api_wires = [self._wire("127.0.0.1", server.port) for server in team.servers]
        self.addresses = ",".join(f"http://127.0.0.1:{wire.port}" for wire in self.api_wires)
        self.ssh_wires = {
            host: self._wire(self._address(host), 22) for host in ("login", "n1", "n2")
        }
        config = folder / "ssh_config"
        hosts = (
            f"Host {host}\nHostName 127.0.0.1\nPort {wire.port}\n"
            f"HostKeyAlias {self._address(host)}\n"
            for host, wire in self.ssh_wires.items()
        )
        config.write_text("".join(hosts) + Path(slurm.ssh_config).read_text())
        slurm.lab.on("n1", f"mount --mkdir -t tmpfs -o size=16m,mode=777 disk {slurm.host_root}")
        slurm.lab.on("n1", f"chown lab {slurm.host_root}")
        nodes = [{"name": name, "cpus": 3} for name in ("n1", "n2")]
        team.client.clusters.add(
            [
                slurm.cluster(ssh_config=str(config), limits={"queued": 8}),
                slurm.hosts(ssh_config=str(config), nodes=nodes),
                {"name": "local", "type": "local", "nodes": nodes},
            ]
        )
        self.takeovers = []  # seconds from a leader's death or freeze until the standby led
        return self

    def leftovers(self):
        """In Slurm's queue, among the processes of the machine, and in the sites' folders."""
        on_small_disk = f"cd {self.slurm.host_root}; find jobs news -mindepth 1 2>/dev/null; true"
        name = f"skerry-{(self.team.server_home / 'team').read_text().strip()}-"
        processes = subprocess.check_output(["ps", "-Aww", "-o", "args="], text=True).splitlines()
        return [
            *self.slurm.leftovers(),
            *self.slurm.lab.on("n1", on_small_disk).split(),
            *self.team.server_home.glob("sites/local/jobs/*"),
            *(line for line in processes if name in line),
        ]

    # --- Faults. Each lasts about as many seconds as it is given, and mends itself.

    def kill_leader(self, seconds):
        leader = self._depose(signal.SIGKILL)
        leader.process.wait()
        leader.start()

    def freeze_leader(self, seconds):
        leader = self._depose(signal.SIGSTOP)
        time.sleep(seconds)
        leader.process.send_signal(signal.SIGCONT)
        leader.await_role("standby")

    def kill_all_servers(self, seconds):
        for server in self.team.servers:
            server.kill()
        for server in self.team.servers:
            server.start()

    def crash_postgres(self, seconds):
        self.postgres.stop()
        time.sleep(seconds)
        self.postgres.start()

    def cut_off_slurm(self, seconds):
        with self.ssh_wires["login"].cut():
            time.sleep(2 * seconds)

    def cut_off_a_host(self, seconds):
        with self.ssh_wires["n2"].cut():
            time.sleep(2 * seconds)

    def lose_replies_of_clusters(self, seconds):
        for wire in self.ssh_wires.values():
            wire.lose_replies(seconds / 3)

    def lose_replies_to_clients(self, seconds):
        for wire in self.api_wires:
            wire.lose_replies(seconds / 2)

    def fill_a_disk(self, seconds):
        filler = f"{self.slurm.host_root}/filler"
        again = f"cat /dev/zero >>{filler} 2>/dev/null; sleep 0.1"
        self.slurm.lab.on(
            "n1", f"for _ in $(seq {round(20 * seconds)}); do {again}; done; rm {filler}"
        )

    FAULTS = (
        *(kill_leader, freeze_leader, kill_all_servers, crash_postgres, fill_a_disk),
        *(cut_off_slurm, cut_off_a_host, lose_replies_of_clusters, lose_replies_to_clients),
    )

    def await_servers(self):
        for server in self.team.servers:
            server.await_role("leader", "standby")

    def _depose(self, how):
        leader = self.team.leader
        [standby] = (server for server in self.team.servers if server is not leader)
        began_at = time.monotonic()
        leader.process.send_signal(how)
        standby.await_role("leader")
        self.takeovers.append(time.monotonic() - began_at)
        return leader

    def _wire(self, host, port):
        return self.enter_context(closing(Wire(host, port)))

    def _address(self, host):
        said = subprocess.check_output(["ssh", "-F", self.slurm.ssh_config, "-GT", host], text=True)
        return dict(line.split(" ", 1) for line in said.splitlines() if " " in line)["hostname"]
