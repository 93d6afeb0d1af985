"""Keeps torch's CPU threads from wasting a busy machine."""

import os


def spin_briefly() -> dict[str, str]:
    """Shorten OpenMP's busy wait, unless the user has set it. Returns the setting, for workers.

    By default a thread spins for milliseconds on one that has lost its core, which makes training
    ten times slower beside other work. This costs nothing on an idle machine. It takes effect
    only if torch has not been imported yet.
    """
    if "OMP_WAIT_POLICY" in os.environ:
        return {"OMP_WAIT_POLICY": os.environ["OMP_WAIT_POLICY"]}
    return {"GOMP_SPINCOUNT": os.environ.setdefault("GOMP_SPINCOUNT", "3000")}
