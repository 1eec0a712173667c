"""Run all the benchmarks, or those named: python -m benchmarks [codec ...]"""

import os
import platform
import sys
from importlib import import_module

ALL = [
    "codec",
    "constructs",
    "framings",
    "server",
    "clients",
    "links",
    "memcached",
    "robustness",
    "interfaces",
    "fuzzing",
    "tools",
]

print(f"{platform.python_implementation()} {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or ALL:
    if name not in ALL:
        sys.exit(f"there is no benchmark {name!r}: choose from {', '.join(ALL)}")
    import_module(f"benchmarks.{name}").main()
