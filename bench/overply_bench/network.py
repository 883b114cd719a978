"""The network inside the benchmark's namespace. It has no route out."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from .process import run

#: Steps with a network of their own cannot reach loopback, but reach this. It is reserved for documentation.
ADDRESS = "192.0.2.1"
PACKAGE_PORT = 8080
PACKAGES = f"http://{ADDRESS}:{PACKAGE_PORT}"
#: An IP packet up to this long is a bare acknowledgement or handshake.
HEADER_BYTES = 80


def prepare() -> None:
    run("ip", "link", "add", "uplink", "type", "veth", "peer", "name", "nowhere")
    run("ip", "address", "add", f"{ADDRESS}/24", "dev", "uplink")
    for interface in ["lo", "uplink", "nowhere"]:
        run("ip", "link", "set", interface, "up")


@contextmanager
def counting(sent_to: dict[str, int], received_from: dict[str, int]) -> Iterator[dict[str, int]]:
    """Has the kernel count the bytes to and from local TCP ports. The names get their counts when the block ends."""
    commands = ["add table ip traffic"]
    for hook, field, ports in [("input", "dport", sent_to), ("output", "sport", received_from)]:
        commands.append(f"add chain ip traffic {hook} {{ type filter hook {hook} priority 0; }}")
        for name, port in ports.items():
            commands.append(f"add counter ip traffic {name}")
            match = f"tcp {field} {port} meta length > {HEADER_BYTES}"
            commands.append(f"add rule ip traffic {hook} {match} counter name {name}")
    run("nft", "; ".join(commands))
    counts: dict[str, int] = {}
    try:
        yield counts
        listed = json.loads(run("nft", "--json", "list counters table ip traffic"))["nftables"]
        counts.update({item["counter"]["name"]: item["counter"]["bytes"] for item in listed if "counter" in item})
    finally:
        run("nft", "delete table ip traffic")
