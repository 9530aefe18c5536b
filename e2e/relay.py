"""A TCP relay on loopback, through which a test watches or breaks the traffic to its server."""

import select
import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto


class Fault(Enum):
    HANG = auto()
    """Nothing is passed on."""
    RESET = auto()
    """The client is reset as soon as it has spoken."""
    CUT = auto()
    """The reply is closed before its last event."""


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target, self.port = port, self.server_address[1]
        self.fault: Fault | None = None
        self.hung: set[socket.socket] = set()
        """The clients that are waiting in vain."""
        self.on_turn: Callable[[bytes], object] = lambda _: None
        """Gets the start of what a client says after each reply, so once for each round trip."""

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            self._pass(request, server)
        self.hung.discard(request)

    def _pass(self, client: socket.socket, server: socket.socket) -> None:
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        spoke_last = server
        while True:
            speaker = select.select([client, server], [], [])[0][0]
            if not (data := speaker.recv(1 << 20)):
                return
            if speaker is client and spoke_last is server:
                self.on_turn(data)
            spoke_last = speaker
            if self.fault is Fault.HANG or client in self.hung:
                self.hung.add(client)
            elif self.fault is Fault.RESET:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.close()
                return
            elif self.fault is Fault.CUT and speaker is server and b"message_delta" in data:
                client.sendall(data.partition(b"message_delta")[0])
                return
            else:
                (server if speaker is client else client).sendall(data)


@contextmanager
def to(port: int) -> Iterator[Relay]:
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
