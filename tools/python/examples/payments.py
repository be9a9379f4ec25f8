"""Stands in for a payment service: each refund is a line of `refunds.txt`.

It drops no repeat, so a refund that is made twice shows.
"""

from decimal import Decimal


def refund(order: str, eur: Decimal | float, idempotency_key: str) -> None:
    with open("refunds.txt", "a", encoding="utf-8") as refunds:
        refunds.write(f"{order} {eur} {idempotency_key}\n")
