"""The seeded shuffle behind `split`. The macros of the same names explain it."""

import polars as pl

from dmsql.expr.operands import Operand, operand

_LOW = 2**31 - 1


def draw(key: Operand, seed: Operand) -> pl.Expr:
    # UInt32 wraps, which does the work of the macro's masks.
    def lane(x: pl.Expr) -> pl.Expr:
        return x.cast(pl.UInt32, wrap_numerical=True)

    low, high = operand(key) & _LOW, lane(operand(key) // 2**31) & _LOW
    mixed = lane(low) ^ (high * 0x2C1B3C6D + lane(operand(seed)) * 0x297A2D39 + 0x68E31DA4)
    mixed = (mixed ^ (mixed // 2**16)) * 0x21F0AAAD
    mixed = (mixed ^ (mixed // 2**15)) * 0x735A2D97
    return mixed.cast(pl.Int64) * 2**31 + low


def bucket(stratum: Operand, draw: Operand) -> pl.Expr:
    return operand(stratum) * 1024 + (operand(draw) // 2**53).cast(pl.Int32)
