"""Debian's postgres, redis, nginx and php-fpm on loopback, and the tools that load them."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Sequence

from recorder import Cgroup, Word, wait_until

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """Runs as `nobody` in the cgroup, until it is closed."""

    comm: str

    def __init__(self, cgroup: Cgroup) -> None:
        self.cgroup = cgroup
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lookback-server-"))
        shutil.chown(self.folder, "nobody")
        self.process = cgroup.start([*AS_NOBODY, *self.prepare()], cwd=self.folder, **QUIET)
        wait_until(self.answers, f"{self.comm} answers")

    def prepare(self) -> Sequence[Word]:
        """Write its files, and give its command."""
        raise NotImplementedError

    def load(self) -> Sequence[Word]:
        """A command that keeps it busy until the command is ended."""
        raise NotImplementedError

    def answers(self) -> bool:
        assert self.process.poll() is None, f"{self.comm} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder)


class Postgres(Server):
    comm = "postgres"

    def prepare(self) -> Sequence[Word]:
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.address = ["--host=127.0.0.1", f"--port={self.port}", "--username=nobody"]
        initdb: list[Word] = [self.programs / "initdb", "--auth=trust", "--no-sync", "data"]
        subprocess.run([*AS_NOBODY, *initdb], cwd=self.folder, check=True, **QUIET)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self.programs / "postgres", *options]

    def client(self, program: str, *words: Word) -> list[Word]:
        return [self.programs / program, *self.address, *words]

    def answers(self) -> bool:
        return super().answers() and not subprocess.call(self.client("pg_isready"), **QUIET)

    def load(self) -> Sequence[Word]:
        fill = self.client("pgbench", "--initialize", "--scale=10", "postgres")
        subprocess.run(fill, check=True, **QUIET)
        return self.client("pgbench", "--client=8", "--jobs=2", "--time=86400", "postgres")


class Redis(Server):
    comm = "redis-server"

    def prepare(self) -> Sequence[Word]:
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def load(self) -> Sequence[Word]:
        tests = ["-t", "set,get,incr,lpush,lpop,sadd,hset", "-r", "100000", "-n", "20000"]
        return ["redis-benchmark", "-h", "127.0.0.1", "-p", str(self.port), "-q", "-l", *tests]


class Nginx(Server):
    comm = "nginx"

    def __init__(
        self, cgroup: Cgroup, site: str = "root .;", upstreams: str = "", workers: int = 2
    ) -> None:
        self.site, self.upstreams, self.workers = site, upstreams, workers
        super().__init__(cgroup)

    def prepare(self) -> Sequence[Word]:
        temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "index.html").write_text("<p>Hello\n" * 500)
        (self.folder / "nginx.conf").write_text(
            f"daemon off; worker_processes {self.workers}; pid nginx.pid;\n"
            "events { worker_connections 4096; }\n"
            f"http {{ access_log off; {' '.join(f'{t}_temp_path {t};' for t in temporary)}\n"
            f"  {self.upstreams} server {{ listen 127.0.0.1:{self.port}; {self.site} }} }}\n"
        )
        return ["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def load(self) -> Sequence[Word]:
        return ["wrk", "-t1", "-c32", "-d24h", f"http://127.0.0.1:{self.port}/"]


class PhpFpm(Server):
    """One worker, with Debian's php.ini, and so with opcache."""

    comm = "php-fpm"

    def prepare(self) -> Sequence[Word]:
        (self.folder / "fpm.conf").write_text(
            f"error_log = {self.folder}/log\n"
            f"[www]\nlisten = 127.0.0.1:{self.port}\npm = static\npm.max_children = 1\n"
        )
        program = max(Path("/usr/sbin").glob("php-fpm*"))
        return [program, "--nodaemonize", "--fpm-config", self.folder / "fpm.conf"]

    def site(self, script: Path) -> str:
        """For Nginx, to have it serve this script."""
        return (
            f"location / {{ fastcgi_pass 127.0.0.1:{self.port}; include /etc/nginx/fastcgi_params; "
            f"fastcgi_param SCRIPT_FILENAME {shutil.copy(script, self.folder)}; }}"
        )
