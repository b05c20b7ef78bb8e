"""Which of an object's rows did not arise in this process, so that snapshots can leave them out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Origins:
    foreign_rows: int = 0  # Loaded, or inherited by a fork.
    from_file: bool = False  # Rows that came as bytes are new to whatever they are added to.
    # Copies of the rows to leave out, made only once snapshots need them. Under None are the
    # foreign rows; under a folder, those and the rows that a closed writer left there.
    baselines: dict[Path | None, Any] = field(default_factory=dict)
