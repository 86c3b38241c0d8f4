"""A shell in a tmux of its own, to type at and to look at."""

import os
import subprocess
import time

TIMEOUT = 30


class Terminal:
    def __init__(self, directory, width=100, height=24):
        self.directory = directory
        shell = "env PS1='ready> ' LC_ALL=C.UTF-8 HISTFILE= bash --norc --noprofile"
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", width, "-y", height, shell)
        self.wait_for("ready>")

    def tmux(self, *arguments):
        # The socket's path is relative, as a test's directory can be too long for one.
        return subprocess.run(
            ["tmux", "-u", "-S", "tmux.socket", *map(str, arguments)],
            cwd=self.directory,
            env=os.environ | {"SHELL": "/bin/sh", "LC_ALL": "C.UTF-8"},
            check=True,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ).stdout

    def close(self):
        self.tmux("kill-server")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def run(self, command):
        self.type(command)
        self.press("Enter")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def show(self, variables):
        """The values of tmux's #{variables}."""
        return self.tmux("display-message", "-p", variables).strip()

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, wanted):
        """The screen, once it holds the text or satisfies the function."""
        deadline = time.monotonic() + TIMEOUT
        screen = None
        while True:
            before, screen = screen, self.screen()
            # One that still changes may be half drawn.
            if screen == before and (wanted(screen) if callable(wanted) else wanted in screen):
                return screen
            assert time.monotonic() < deadline, f"no {wanted!r} in\n{screen}"
            time.sleep(0.03)
