"""Two Ray nodes on loopback, in namespaces of their own: there is no route out, and nothing outlives them."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
# As in docs/reference/archives.md. With usage statistics off, a head still posts that they are off,
# unless it has no URL; and it asks cloud metadata addresses where it is, unless it finds
# ~/ray_bootstrap_config.yaml.
SILENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def can_run():
    return (
        all(map(shutil.which, ["unshare", "nsenter", "ip", "ss"]))
        and not subprocess.run([*ISOLATED, "true"], capture_output=True).returncode
    )


@dataclass
class Cluster:
    address: str
    first_process: psutil.Process
    environment: dict

    def start(self, *command, cwd, **options):
        """Run a command beside the nodes, with none of the settings that silence them."""
        enter = ["nsenter", f"--target={self.first_process.pid}", "--user", "--net", "--pid", "--mount"]
        words = [*enter, "--preserve-credentials", f"--wd={cwd}", *map(str, command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(words, **{"env": self.environment, **pipes, **options})

    def processes(self):
        return self.first_process.children(recursive=True)


@contextmanager
def two_nodes(home, wrapper=()):
    """Each node has one CPU. `home` must be short, since Ray keeps its sockets there."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment = {**kept, "HOME": str(home), "RAY_TMPDIR": str(home)}
    with (home / "nodes.log").open("w") as log:
        holder = subprocess.Popen(
            [*ISOLATED, *wrapper, sys.executable, __file__],
            env=environment | SILENT | ON_LOOPBACK,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
    with holder:
        try:
            address = holder.stdout.readline().strip()
            assert address, Path(log.name).read_text()
            (first,) = psutil.Process(holder.pid).children()
            yield Cluster(address, first, environment)
        finally:
            holder.kill()  # and with it the namespace's first process, and so all the others


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    from ray import cluster_utils

    nodes = cluster_utils.Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
    nodes.add_node()
    print(nodes.address, flush=True)
    sys.stdin.read()
    os._exit(0)
