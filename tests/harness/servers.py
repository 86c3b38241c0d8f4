"""The distribution's own servers, under load, on loopback. Each yields its worker's PID."""

import contextlib
import socket
import subprocess
from pathlib import Path

from harness.waiting import wait_until

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port):
    def is_open():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open)


def busy_redis(host):
    return busy_redis_at(host, free_port(), 16)


@contextlib.contextmanager
def busy_redis_at(host, port, pipeline):
    settings = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = ["-h", "127.0.0.1", "-p", port, "-n", 20000, "-P", pipeline, "-r", 100000, "-l", "-q"]
    with host.spawn("redis-server", *settings, **QUIET) as server:
        wait_for_port(port)
        commands = "set,get,incr,lpush,lpop,sadd,hset,zadd"
        with host.spawn("timeout", 300, "redis-benchmark", *load, "-t", commands, **QUIET):
            yield server.pid


@contextlib.contextmanager
def busy_nginx(host):
    port, home = free_port(), host.directory
    temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (home / "index.html").write_text("".join(f"<p>line {i}</p>\n" for i in range(300)))
    (home / "nginx.conf").write_text(f"""
        daemon off; user root; pid nginx.pid; events {{}}
        http {{
            {" ".join(f"{name}_temp_path {home};" for name in temporary)}
            access_log /dev/null; gzip on;
            server {{ listen 127.0.0.1:{port}; root {home}; }}
        }}""")
    with host.spawn("nginx", "-p", home, "-c", "nginx.conf", "-e", "stderr", **QUIET) as master:
        wait_for_port(port)
        workers = wait_until(Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text)
        load = ["-t1", "-c8", "-d300s", "-H", "Accept-Encoding: gzip", f"http://127.0.0.1:{port}/"]
        with host.spawn("wrk", *load, **QUIET):
            yield int(workers)
