"""Refunds one order, however often it is run: `python refund.py A-1042 40.10`."""

import os
import sys
from decimal import Decimal

import payments
from talon_actions import Talon, TalonError, current_attempt, governed

talon = Talon(os.environ["TALON_URL"], os.environ["AGENT_KEY"])


@governed(talon, "refund", operation_id=lambda call: f"refund-{call['order']}")
def refund(order: str, eur: Decimal) -> str:
    payments.refund(order, eur, current_attempt().idempotency_key)
    return f"Refunded {eur} EUR."


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python refund.py ORDER EUR")
    try:
        print(refund(sys.argv[1], Decimal(sys.argv[2])))
    except TalonError as error:
        sys.exit(str(error))
