"""Test a protocol: an in-memory server, Hypothesis strategies, and one-line checks."""

from typing import TYPE_CHECKING

from ..lazy import late_imports
from .inventor import CannotInvent

if TYPE_CHECKING:
    from .fuzzing import assert_fixed, assert_no_findings
    from .memory import MemoryClient, MemoryServer
    from .strategies import assert_round_trips, messages, values
else:
    # Hypothesis is an extra, and slow to load.
    __getattr__ = late_imports(
        __name__,
        {
            ".fuzzing": ["assert_fixed", "assert_no_findings"],
            ".memory": ["MemoryClient", "MemoryServer"],
            ".strategies": ["assert_round_trips", "messages", "values"],
        },
    )

__all__ = [
    "CannotInvent", "MemoryClient", "MemoryServer", "assert_fixed", "assert_no_findings", "assert_round_trips",
    "messages", "values",
]  # fmt: skip
