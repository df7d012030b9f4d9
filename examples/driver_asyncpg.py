"""asyncpg heeds `doorsign postgres proxy` before it sends a query. Needs asyncpg."""

import argparse
import asyncio

import asyncpg
from scaffold import new_home

from doorsign.drivers import SignalError
from doorsign.drivers.asyncpg import listen


async def main(url):
    connection = await asyncpg.connect(url)
    try:
        with new_home(), listen(connection) as sign:
            await sign.aheed()
            print(await connection.fetchval("select version()"))
    except SignalError as error:
        print(f"Stayed away from {error.url}: {error.signal.directive}")
    finally:
        await connection.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", help="the proxy, as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
asyncio.run(main(parser.parse_args().url))
