"""Usage: far_link.py [--tun] NEAR FAR ROUND_TRIP_MS

Makes two taps, and carries each one's frames to the other after half the round trip, in order. It returns once the
taps exist, and goes on in the background. netem would do the same, but not every kernel has it.
"""

import argparse
import fcntl
import os
import select
import struct
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

# From linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TUN, IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x0001, 0x0002, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4, TUN_F_TSO6 = 0x01, 0x02, 0x04

LARGEST_FRAME = 1 << 17
FRAMES_PER_READ = 64


def open_tap(name: str, kind: int) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), kind | IFF_NO_PI | IFF_VNET_HDR))
    # With segmentation offload, a bulk transfer crosses in frames of 64 KiB, and leaves the CPU to the test.
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)
    return tap


@dataclass
class Direction:
    source: int
    target: int
    delay: float
    # Each frame with the time at which it is due. The queue has no limit, so it drops nothing.
    in_flight: deque[tuple[float, bytes]] = field(default_factory=deque)

    def receive(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(FRAMES_PER_READ):
                frame = os.read(self.source, LARGEST_FRAME)
                self.in_flight.append((time.monotonic() + self.delay, frame))

    def deliver(self) -> None:
        while self.in_flight and self.in_flight[0][0] <= time.monotonic():
            # A tap that is down refuses frames, as an unplugged cable loses them.
            with suppress(OSError):
                os.write(self.target, self.in_flight.popleft()[1])


def carry(directions: list[Direction]) -> None:
    while True:
        due = [direction.in_flight[0][0] for direction in directions if direction.in_flight]
        timeout = max(0.0, min(due) - time.monotonic()) if due else None
        readable, _, _ = select.select([direction.source for direction in directions], [], [], timeout)
        for direction in directions:
            if direction.source in readable:
                direction.receive()
            direction.deliver()


def main() -> None:
    parser = argparse.ArgumentParser(description="Joins two new taps by a link with a delay.")
    parser.add_argument("--tun", action="store_true", help="make tun devices, which have no MAC, as a VPN does")
    parser.add_argument("near")
    parser.add_argument("far")
    parser.add_argument("round_trip_ms", type=int)
    arguments = parser.parse_args()
    if arguments.round_trip_ms < 0:
        parser.error("the round trip cannot be negative")
    kind = IFF_TUN if arguments.tun else IFF_TAP
    near, far, delay = open_tap(arguments.near, kind), open_tap(arguments.far, kind), arguments.round_trip_ms / 2000
    if os.fork() == 0:
        carry([Direction(near, far, delay), Direction(far, near, delay)])


if __name__ == "__main__":
    main()
