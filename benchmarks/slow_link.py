"""Passes connections on after a delay each way: `python slow_link.py PORT TO_PORT SECONDS`."""

import asyncio
import sys
from contextlib import suppress


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock, on_the_way = asyncio.get_running_loop().time, asyncio.Queue(maxsize=1024)

    async def deliver() -> None:
        while (packet := await on_the_way.get())[1]:
            await asyncio.sleep(packet[0] - clock())
            writer.write(packet[1])
            await writer.drain()
        writer.write_eof()

    with suppress(OSError):
        delivering = asyncio.create_task(deliver())
        while data := await reader.read(2**20):
            await on_the_way.put((clock() + delay, data))
        await on_the_way.put((0, b""))
        await delivering


async def main(port: str, to_port: str, delay: str) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far = await asyncio.open_connection("127.0.0.1", int(to_port), limit=2**20)
        await asyncio.gather(
            carry(reader, far[1], float(delay)), carry(far[0], writer, float(delay))
        )
        writer.close()
        far[1].close()

    server = await asyncio.start_server(connect, "127.0.0.1", int(port), limit=2**20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
