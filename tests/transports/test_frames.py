"""A worker answers malformed HTTP/2 and gRPC with errors, and goes on serving."""

import random
import socket
import struct
import unittest
from contextlib import suppress

from workers import TIMEOUT, WorkerTest, remote, wait_until

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7
END_STREAM, END_HEADERS = 1, 4
CHECK, ASK = "/grpc.health.v1.Health/Check", "/sheaf.v1.Worker/Ask"
CREATE_VALUE = "/tensorflow_federated.v0.ExecutorGroup/CreateValue"


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def request(path, body, **changes):
    """HPACK's plainest form: each header is a literal that is not indexed."""
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "worker",
               "content-type": "application/grpc", **changes}
    block = b"".join(b"\0" + b"".join(bytes([len(text)]) + text.encode() for text in pair)
                     for pair in headers.items())
    return frame(HEADERS, END_HEADERS, 1, block) + frame(DATA, END_STREAM, 1, body)


def message(content, flag=0):
    return struct.pack(">BI", flag, len(content)) + content


def field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def ask(size, *chunks):
    body = b"".join(message(field(1, chunk)) for chunk in chunks)
    return request(ASK, body, **{"sheaf-size": str(size)})


class Frames(WorkerTest):
    def connect(self, worker, opening=PREFACE + frame(SETTINGS, 0, 0)):
        connection = socket.create_connection(("127.0.0.1", worker.port), TIMEOUT)
        self.addCleanup(connection.close)
        connection.sendall(opening)
        return connection

    def frames_from(self, connection):
        with suppress(ConnectionError), connection.makefile("rb") as stream:
            while len(head := stream.read(9)) == 9:
                yield head[3], head[4], stream.read(int.from_bytes(head[:3], "big"))

    def outcome(self, worker, data):
        """Whether the stream got a message, only trailers, a reset, or lost its connection."""
        with self.connect(worker) as connection:
            connection.sendall(data)
            for kind, flags, _ in self.frames_from(connection):
                if kind in (DATA, RST_STREAM, GOAWAY) or (kind == HEADERS and flags & END_STREAM):
                    return kind

    def assert_serves(self, worker):
        self.assertEqual(self.result_of([remote(worker.address)], "1 + 2"), 3)

    def test_malformed_requests(self):
        worker = self.worker()
        deep = b""
        for _ in range(600):
            deep = field(3, field(1, field(2, deep)))
        for name, expected, data in [
            ("sound", DATA, request(CHECK, message(b""))),
            ("sound chunks", DATA, ask(2, b"\x08", b"\x01")),
            ("no message", HEADERS, request(CHECK, b"")),
            ("half a prefix", HEADERS, request(CHECK, b"\0\0")),
            ("half a message", HEADERS, request(CHECK, message(b"\x0a\x00")[:-1])),
            ("two messages", HEADERS, request(CHECK, message(b"") * 2)),
            ("compressed", HEADERS, request(CHECK, message(b"", 1))),
            ("4 GiB", HEADERS, request(CHECK, b"\0\xff\xff\xff\xff")),
            ("too deep", HEADERS, request(CREATE_VALUE, message(field(1, deep)))),
            ("GET", HEADERS, request(CHECK, message(b""), **{":method": "GET"})),
            ("JSON", HEADERS, request(CHECK, message(b""), **{"content-type": "text/json"})),
            ("no size", HEADERS, request(ASK, message(field(1, b"")))),
            ("3 GB", HEADERS, ask(3_000_000_000)),
            ("beyond its size", HEADERS, ask(1, b"ab")),
            ("bad size", RST_STREAM, ask(-1)),
            ("bad timeout", RST_STREAM, request(CHECK, message(b""), **{"grpc-timeout": "1y"})),
            ("data without a stream", GOAWAY, frame(DATA, 0, 0, b"x")),
            ("bad HPACK", GOAWAY, frame(HEADERS, END_HEADERS, 1, b"\xff" * 12)),
            ("oversized frame", GOAWAY, frame(HEADERS, END_HEADERS, 1, bytes(20000))),
        ]:
            with self.subTest(name):
                self.assertEqual(self.outcome(worker, data), expected)
        self.assert_serves(worker)

    def test_the_operator_learns_why_a_caller_was_sent_away(self):
        worker = self.worker()
        self.assertEqual(self.outcome(worker, frame(RST_STREAM, 0, 1, bytes(4))), GOAWAY)
        wait_until(lambda: "PROTOCOL_ERROR: RST_STREAM: stream in idle" in worker.messages())

    def test_garbage(self):
        worker, chance = self.worker(), random.Random(0)
        sound = ask(8, b"\x10\x01\x1a\x00\x2a\x02\x2a\x00")  # for an empty struct
        for _ in range(200):
            data = bytearray(sound)
            for _ in range(chance.randint(1, 3)):
                data[chance.randrange(len(data) // 2, len(data))] = chance.randrange(256)
            with self.connect(worker) as connection:
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                list(self.frames_from(connection))
        list(self.frames_from(self.connect(worker, b"GET / HTTP/1.1\r\nHost: worker\r\n\r\n")))
        self.assert_serves(worker)

    def test_silent_callers_are_pinged_and_dropped(self):
        worker = self.worker("--keepalive-seconds", 1)
        mute, silent = self.connect(worker, b""), self.connect(worker)
        self.assertIn(PING, [kind for kind, _, _ in self.frames_from(silent)])
        self.assertNotIn(PING, [kind for kind, _, _ in self.frames_from(mute)])

    def test_a_caller_that_never_reads_is_dropped(self):
        """Having acknowledged no settings, it earns a reset for each stream beyond the limit."""
        worker = self.worker()
        connection = self.connect(worker)
        block = b"\x83\x86\x84\x01\x01w"  # POST, http, /, and an authority
        with self.assertRaises(ConnectionError):
            for first in range(1, 4_000_000, 2000):
                connection.sendall(b"".join(frame(HEADERS, END_HEADERS, stream, block)
                                            for stream in range(first, first + 2000, 2)))
        wait_until(lambda: "frames unread" in worker.messages())
        self.assert_serves(worker)

    def test_the_limit_on_connections(self):
        worker = self.worker("--max-connections", 1)
        first = self.connect(worker)
        self.assertTrue(first.recv(1))
        self.assertEqual(list(self.frames_from(self.connect(worker, b""))), [])
        wait_until(lambda: "limit of 1 connections" in worker.messages())
        first.close()
        self.assert_serves(worker)


if __name__ == "__main__":
    unittest.main()
