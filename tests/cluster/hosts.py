"""Machines on a private bridge with no route out, each with its own processes and disk."""

import contextlib
import subprocess
import sys
import time

import psutil

AS_ROOT = [] if psutil.Process().uids().effective == 0 else ["--user", "--map-root-user"]
JOIN_USER = ["--user", "--preserve-credentials"] * bool(AS_ROOT)

# Even with usage statistics off, a Ray head posts one report.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    # At Ray's usual low priority, its processes would starve beside the other test worker.
    "RAY_worker_niceness": "0",
}


def hold(*command, setup):
    """Start a process that keeps some namespaces alive until it is killed."""
    script = f"ip link set lo up && {setup} && echo up && exec cat"
    holder = subprocess.Popen([*command, "sh", "-c", script], stdin=-1, stdout=-1, text=True)
    assert holder.stdout.readline() == "up\n", "could not make a network namespace"
    return holder


class Switch:
    def __init__(self):
        bridge = "ip link add switch type bridge && ip link set switch up"
        self.holder = hold("unshare", *AS_ROOT, "--net", setup=bridge)
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net", *JOIN_USER]
        self.cables = 0


class Host:
    """Its `disk` is a folder that on every other machine, and outside, is empty."""

    def __init__(self, switch, address, disk, environment):
        self.address, self.disk = address, disk
        # As on Debian and Ubuntu, a machine's name leads to loopback.
        self.name = f"127.0.1.{address.rpartition('.')[2]}"
        apart = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        setup = f"mount -t tmpfs disk {disk} && hostname {self.name}"
        setup += f" && echo {{}} > {disk}/ray_bootstrap_config.yaml"
        self._holder = hold(*switch.enter, "unshare", *apart, setup=setup)
        (self._init,) = psutil.Process(self._holder.pid).children()
        self._enter = [
            "nsenter",
            f"--target={self._init.pid}",
            "--net",
            "--mount",
            "--uts",
            "--pid",
        ]
        self._enter += [*JOIN_USER, f"--wdns={disk}"]
        self._environment = environment | dict.fromkeys(
            ("HOME", "TMPDIR", "RAY_TMPDIR", "XDG_CACHE_HOME"), str(disk)
        )
        self._started = []

        switch.cables += 1
        cable = f"cable{switch.cables}"
        plug = f"ip link add {cable} type veth peer name eth0 netns {self._init.pid}"
        plug += f" && ip link set {cable} master switch up"
        subprocess.run([*switch.enter, "sh", "-c", plug], check=True)
        self.check("sh", "-c", f"ip address add {address}/24 dev eth0 && ip link set eth0 up")

    def start(self, *command, output=subprocess.PIPE):
        process = subprocess.Popen(
            [*self._enter, *map(str, command)],
            env=self._environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._started.append(process)
        return process

    def run(self, *command):
        process = self.start(*command)
        return process.communicate(timeout=600)[0], process.returncode

    def check(self, *command):
        output, status = self.run(*command)
        assert status == 0, output
        return output

    def python(self, code):
        return self.check(sys.executable, "-c", code)

    def processes(self, title):
        """Return this machine's processes whose command line holds `title`."""
        roots = [self._init, *(psutil.Process(p.pid) for p in self._started if p.poll() is None)]
        found = []
        for process in {child for root in roots for child in root.children(recursive=True)}:
            with contextlib.suppress(psutil.Error):
                found += [process] * (title in " ".join(process.cmdline()))
        return found

    def switch_off(self):
        self._holder.kill()
        for process in (self._holder, *self._started):
            process.wait(60)


def until(condition, what, seconds=240, every=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return found
