"""A FastAPI server on loopback, with a route that blocks, one that awaits a slow backend, one that
hands its work to a thread, and one that hangs.

usage: shop_api.py serve asyncio|uvloop   prints its port
       shop_api.py load PORT              prints a line once requests hang
"""

import asyncio
import os
import socket
import sys
import threading
import time

LIFETIME = 150
HUNG = 7
ORDERS = 4


def backend(listener):
    def answer(connection):
        with connection:
            connection.recv(64)
            time.sleep(0.05)
            connection.sendall(b"42\n")

    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()


def serve(loop):
    import uvicorn
    from fastapi import FastAPI

    app, never = FastAPI(), asyncio.Event()
    stock = socket.create_server(("127.0.0.1", 0))

    async def read_reply(reader):
        return await reader.readline()  # in read_reply

    async def query_stock():
        reader, writer = await asyncio.open_connection(*stock.getsockname())
        writer.write(b"how many?\n")
        reply = await read_reply(reader)  # in query_stock
        writer.close()
        return int(reply)

    @app.get("/order")
    async def handle_order():
        return await query_stock()  # in handle_order

    @app.get("/report")
    async def handle_report():
        time.sleep(0.02)  # in handle_report

    @app.get("/export")
    def handle_export():
        time.sleep(0.05)

    @app.get("/events")
    async def handle_events():
        await never.wait()  # in handle_events

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=backend, args=[stock], daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, loop=loop, log_level="error")).run([listener])


def load(port):
    from http.client import HTTPConnection

    def ask(path):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", path)
        return connection

    def repeat(path, pause=0):
        while True:
            ask(path).getresponse().read()
            time.sleep(pause)

    hung = [ask("/events") for _ in range(HUNG)]
    ask("/order").getresponse().read()
    for work in [("/order",)] * ORDERS + [("/report", 0.03), ("/export",)]:
        threading.Thread(target=repeat, args=work, daemon=True).start()
    print(len(hung), flush=True)
    time.sleep(LIFETIME)


ending = threading.Timer(LIFETIME, os._exit, [0])
ending.daemon = True
ending.start()
if sys.argv[1] == "serve":
    serve(sys.argv[2])
else:
    load(int(sys.argv[2]))
