"""A participant that answers after 50 ms: `slow_server.py PORT`."""

import asyncio
import sys


class Slow(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if b" HTTP/1.1\r\n" in data:
            reply = b'HTTP/1.1 201 Created\r\nContent-Length: 11\r\n\r\n{"id": "1"}'
            asyncio.get_running_loop().call_later(0.05, self.transport.write, reply)


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Slow, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())
