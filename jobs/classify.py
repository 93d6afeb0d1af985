#!/usr/bin/env python3
"""`distgraph classify`, as a script that `ray job submit` can run."""

from distgraph.cli import main

if __name__ == "__main__":
    main("classify")
