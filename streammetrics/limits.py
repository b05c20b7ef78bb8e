"""What the library refuses, before it allocates or wraps."""

MAX_ROWS = 2**63 - 1
MAX_CLASSES = 500_000
MAX_CELLS = 2**30  # 8 GiB of counts; also lets kernels index with 32 bits
MAX_SEGMENTS = 1_000_000
MAX_STEPS = 1_000_000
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
