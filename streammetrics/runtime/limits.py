"""What the library refuses, before it allocates or wraps."""

MAX_ROWS = 2**63 - 1
MAX_CLASSES = 500_000
MAX_CELLS = 2**30  # 8 GiB of counts; also lets kernels index with 32 bits
MAX_EXACT_SCORES = 2**27  # 2 to 3 GiB, which a shard can still hold
MAX_SEGMENTS = 1_000_000
MAX_KEY_LENGTH = 1000
MAX_STEPS = 1_000_000
MAX_WAITING = 2**30  # In each table of a LabelJoin, whose index has 32 bits
WAITING_BLOCK = 16
MAX_FILE_BYTES = 2**32
# MAX_ROWS rows of this weight, in every class and scaled by a decay, still sum to a finite float.
MAX_WEIGHT = 1e250


class CountOverflowError(ValueError, OverflowError):
    """More rows than int64 holds."""


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise CountOverflowError(
            f"{rows:,} rows would overflow the counts, which hold up to {MAX_ROWS:,}"
        )


def check_exact_scores(held: int, added: int) -> None:
    if held + added > MAX_EXACT_SCORES:
        raise ValueError(
            f"exact=True keeps up to {MAX_EXACT_SCORES:,} distinct scores, and {added:,} more "
            f"beside the {held:,} held could pass that. Nothing was added. If most are ties, give "
            "smaller batches; otherwise leave exact= out, which needs no more memory"
        )
