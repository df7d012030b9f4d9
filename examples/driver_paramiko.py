"""paramiko heeds an SSH door before it runs a command. Needs paramiko."""

import io

import paramiko
from scaffold import new_home
from scaffold.servers import HOST_KEY, KEY, ssh_server

from doorsign.drivers import SignalError
from doorsign.drivers.paramiko import listen

host_key, key = (
    paramiko.Ed25519Key(file_obj=io.StringIO(each.export_private_key().decode()))
    for each in (HOST_KEY, KEY)
)

with new_home(), ssh_server() as port, paramiko.SSHClient() as client:
    client.get_host_keys().add(f"[127.0.0.1]:{port}", host_key.get_name(), host_key)
    client.connect("127.0.0.1", port, "agent", pkey=key)
    try:
        listen(client, f"ssh://127.0.0.1:{port}").heed()
        print(client.exec_command("uptime")[1].read().decode())
    except SignalError as error:
        print(f"Stayed away from {error.url}: {error.signal.directive}")
