"""Running Java programs from the jars that scripts/get-jars fetches."""

import os

from tests.support.servers import ROOT, find_program

# These JVMs live for a minute on a small machine, so they start quickly and compile little.
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto"]


def java(jars, *words, heap="256m", also=()):
    """Return a command line whose class path is the jars of tests/jvm/`jars`, and `also`."""
    folder = ROOT / ".servers-jars" / jars
    if not folder.is_dir():
        raise RuntimeError(f"the jars of {jars} are missing: `make test-all` gets them")
    class_path = os.pathsep.join(map(str, [*also, folder / "*"]))
    return [find_program("java"), *_QUICK_START, f"-Xmx{heap}", "-cp", class_path, *words]
