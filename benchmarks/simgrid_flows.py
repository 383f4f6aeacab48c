"""Runs a set of flows in SimGrid, as an outside check of the time model.

Reads {"bandwidths": [bytes/s], "flows": [{"start": s, "bytes": n, "links": [index]}]} from standard
input, and prints {"version": ..., "ends": [s], "seconds": s}. `seconds` is the time of the
simulation alone, without building the platform. Exits with status 3 if SimGrid is absent.

Debian's python3-simgrid serves only Debian's own interpreter, /usr/bin/python3.
"""

import importlib
import json
import math
import sys
import time
from typing import Any

ABSENT = 3

# Plain max-min sharing: no TCP window, no acknowledgements, and no rounding of times.
OPTIONS = [
    "--log=root.thres:warning",
    "--cfg=network/model:CM02",
    "--cfg=network/crosstraffic:0",
    "--cfg=network/TCP-gamma:0",
    "--cfg=surf/precision:1e-12",
]


def build_platform(simgrid: Any, problem: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Gives each flow a pair of hosts whose route is its links, which have no latency."""
    zone = simgrid.NetZone.create_full_zone("cluster")
    links = [
        simgrid.LinkInRoute(zone.create_link(f"link{index}", float(bandwidth)).seal())
        for index, bandwidth in enumerate(problem["bandwidths"])
    ]
    side = math.isqrt(len(problem["flows"])) + 1
    hosts = [zone.create_host(f"host{index}", 1.0).seal() for index in range(2 * side)]
    pairs = []
    for index, flow in enumerate(problem["flows"]):
        sender, receiver = hosts[index // side], hosts[side + index % side]
        route = [links[link] for link in flow["links"]]
        zone.add_route(sender.netpoint, receiver.netpoint, None, None, route, False)
        pairs.append((sender, receiver))
    zone.seal()
    return pairs


def simulate(simgrid: Any, problem: dict[str, Any]) -> dict[str, Any]:
    engine = simgrid.Engine(["simgrid", *OPTIONS])
    pairs = build_platform(simgrid, problem)
    flows = problem["flows"]
    transfers = {}

    # One actor starts them all: an actor for each would be a thread for each, and far slower.
    def start_all() -> None:
        for index in sorted(range(len(flows)), key=lambda index: flows[index]["start"]):
            simgrid.this_actor.sleep_until(flows[index]["start"])
            transfers[index] = simgrid.Comm.sendto_async(*pairs[index], flows[index]["bytes"])
        for transfer in transfers.values():
            transfer.wait()

    simgrid.Actor.create("starter", pairs[0][0], start_all)
    began = time.perf_counter()
    engine.run()
    seconds = time.perf_counter() - began
    ends = [transfers[index].finish_time for index in range(len(flows))]
    return {"version": simgrid.simgrid_version, "ends": ends, "seconds": seconds}


def main() -> int:
    problem = json.load(sys.stdin)
    try:
        simgrid = importlib.import_module("simgrid")
    except ModuleNotFoundError:
        print(f"{sys.executable} has no SimGrid; install python3-simgrid", file=sys.stderr)
        return ABSENT
    print(json.dumps(simulate(simgrid, problem)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
