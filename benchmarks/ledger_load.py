"""HTTP load for benchmarks/ledger.py. Run as a script, it serves the empty handler."""

import selectors
import socket
import time
from functools import partial
from multiprocessing import Pool
from urllib.parse import urlsplit

import httpx


def post(path, api_key, body):
    head = (
        f"POST {path} HTTP/1.1\r\nhost: localhost\r\nx-api-key: {api_key}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def drive(url, clients):
    """Send each client's requests, one at a time on its own connection. Return the seconds.

    The requests are built beforehand and sent on bare sockets, so the server is what is timed.
    """
    address = urlsplit(url)
    selector = selectors.DefaultSelector()
    for requests in clients:
        connection = socket.create_connection((address.hostname, address.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(connection, selectors.EVENT_READ, (iter(requests), bytearray()))
    started = time.perf_counter()
    for key in selector.get_map().values():
        key.fileobj.sendall(next(key.data[0]))
    while selector.get_map():
        for key, _ in selector.select():
            requests, reply = key.data
            received = key.fileobj.recv(1 << 16)
            assert received, "the server closed the connection"
            reply += received
            head, _, body = reply.partition(b"\r\n\r\n")
            if not body or len(body) < int(head.split(b"content-length: ")[1].split(b"\r")[0]):
                continue
            assert head.startswith(b"HTTP/1.1 200") and b'"code"' not in body, reply
            reply.clear()
            if request := next(requests, None):
                key.fileobj.sendall(request)
            else:
                selector.unregister(key.fileobj).fileobj.close()
    return time.perf_counter() - started


def drive_with_httpx(url, api_key, clients):
    """Send each client's bodies from a process of its own, as agents do. Return the seconds."""
    with Pool(len(clients)) as pool:
        # A second for every process to get ready, so that they start together.
        spans = pool.map(partial(_post_all, url, api_key, time.time() + 1), clients, chunksize=1)
    return max(end for _, end in spans) - min(start for start, _ in spans)


def _post_all(url, api_key, start, bodies):
    with httpx.Client(base_url=url, headers={"x-api-key": api_key}) as client:
        time.sleep(max(0, start - time.time()))
        started = time.time()
        for body in bodies:
            client.post("/v1/records", content=body).raise_for_status()
        return started, time.time()


def serve_empty():
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    from tracekeep.server.connections import listen, serve

    async def empty(request):
        return Response(b"{}", media_type="application/json")

    listener, url = listen("127.0.0.1", 0)
    print(f"Serving on {url}", flush=True)
    serve(Starlette(routes=[Route("/v1/records", empty, methods=["POST"])]), listener)


if __name__ == "__main__":
    serve_empty()
