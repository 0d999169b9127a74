"""Answers each line of standard input with one line, from a page in headless Chromium on software WebGPU."""

import argparse
import functools
import os
import queue
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

FLAGS = (
    "--headless --enable-unsafe-webgpu --use-webgpu-adapter=swiftshader --no-first-run --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync --disable-gpu-watchdog"
)
PAGE = Path(__file__).with_suffix(".html")
SILENT_SECONDS = 300

# Progress is None, success an empty string, and failure a message.
events: queue.Queue[str | None] = queue.Queue()


class Relay(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        return str(PAGE) if path.startswith("/?") else super().translate_path(path)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/fail":
            events.put(f"the page failed: {body}")
            return
        print(body, end="", flush=True)
        line = sys.stdin.buffer.readline()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(line)
        events.put(None if line else "")

    def log_message(self, format: str, *args: object) -> None:
        pass


def outcome() -> str:
    try:
        while (event := events.get(timeout=SILENT_SECONDS)) is None:
            pass
    except queue.Empty:
        return f"the page was silent for {SILENT_SECONDS} s"
    return event


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["shaders", "cases", "example"], help="see browser.html")
    parser.add_argument("options", nargs="?", default="{}", help="a JSON object for the job")
    query = urlencode(vars(parser.parse_args()))
    built = Path(os.environ.get("CARGO_TARGET_DIR", PAGE.parent.parent / "target")) / "browser"
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Relay, directory=str(built)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [os.environ.get("CHROMIUM", "chromium"), *FLAGS.split(), f"--user-data-dir={profile}"]
        command.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium will not start as root otherwise.
        command.append(f"http://127.0.0.1:{server.server_port}/?{query}")
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as browser:
            threading.Thread(target=lambda: events.put(f"Chromium ended with status {browser.wait()}"), daemon=True).start()
            try:
                return outcome() or None
            finally:
                browser.terminate()


if __name__ == "__main__":
    sys.exit(main())
