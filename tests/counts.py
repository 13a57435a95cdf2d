"""Cells whose instructions are given rather than counted."""

from decodebench.schema import Instructions, Placement

PREFILL, STEP = 20_000_000, 10_000_000


def counted(work=1.0, tokens=9, encoder=None, encoder_on=None, **fields):
    """The fields of a cell whose prefill and steps each take `work` times the usual."""
    prefill, steps = round(work * PREFILL), round(work * STEP * (tokens - 1))
    total = prefill + steps + (encoder or 0)
    count = {"core": "cortex-a72", "system": "s", "prefill": prefill, "steps": steps, "encoder": encoder} | fields
    parts = {"encoder": encoder_on} if encoder_on else {}
    return {
        "instructions": Instructions(total=total, per_token=total // tokens, tokens=tokens, **count),
        "placement": Placement(arch="aarch64", parts=parts, emulated=True, core=count["core"]),
    }
