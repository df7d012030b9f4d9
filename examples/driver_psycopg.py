"""psycopg heeds `doorsign postgres proxy` before it sends a query. Needs psycopg."""

import argparse

import psycopg
from scaffold import new_home

from doorsign.drivers import SignalError
from doorsign.drivers.psycopg import listen

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", help="the proxy, as postgres://USER:PASSWORD@HOST:PORT/DATABASE")

with psycopg.connect(parser.parse_args().url) as connection, new_home(), listen(connection) as sign:
    try:
        sign.heed()
        print(connection.execute("select version()").fetchone()[0])
    except SignalError as error:
        print(f"Stayed away from {error.url}: {error.signal.directive}")
