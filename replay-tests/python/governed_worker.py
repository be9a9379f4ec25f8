"""Makes one governed refund, and prints how the call ended.

Its arguments are Talon's URL, `sync` or `async`, the action, the order and a point at which the
function kills its own process.
"""

import asyncio
import os
import signal
import sys

from talon_actions import Talon, TalonError, governed

url, style, action, order, crash_point = sys.argv[1:]
govern = governed(
    Talon(url, "key-of-a"), action, operation_id=lambda call: call["order"]
)


def refund(order: str, eur: int) -> str:
    if crash_point == "before-the-effect":
        os.kill(os.getpid(), signal.SIGKILL)
    with open("refunds.txt", "a") as refunds:
        refunds.write(f"{order} {eur}\n")
    if crash_point == "after-the-effect":
        os.kill(os.getpid(), signal.SIGKILL)
    return "refunded"


async def async_refund(order: str, eur: int) -> str:
    return refund(order, eur)


try:
    if style == "async":
        print(asyncio.run(govern(async_refund)(order, 40)))
    else:
        print(govern(refund)(order, 40))
except TalonError as error:
    print(type(error).__name__)
