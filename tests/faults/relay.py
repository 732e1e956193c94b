"""Relays TCP on loopback, and can be cut. SeaweedFS itself takes half a minute to come back."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target_port, self.is_cut = target_port, False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def away(self):
        """Every connection, old or new, is dropped as soon as it is used."""
        self.is_cut = True
        try:
            yield
        finally:
            self.is_cut = False


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            other_end = {self.request: target, target: self.request}
            while True:
                source = select.select(other_end, [], [])[0][0]
                if not (chunk := source.recv(2**16)) or self.server.is_cut:
                    return
                other_end[source].sendall(chunk)
