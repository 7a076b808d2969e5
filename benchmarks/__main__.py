"""Run every benchmark, or those that are named, and say which figures hold."""

import argparse
import subprocess
import sys

GEOMETRIES = ("thin-shell", "galactic-wind", "bicone", "bicone-side", "turbulent-shell", "clumpy")
ON_SPEED = ("speed", "commands", "batches", "geometries")
ON_GALAXIES = (
    "galaxies",
    "misfit",
    "poor_fits",
    "distant",
    "escape",
    "agreement",
    "finder",
    "measurements",
)
ON_MOCKS = ("networks", "mocks", "igm", "noise", "samplers", "robustness", "engine")
ON_SAMPLES = (
    "breaks",
    "lines",
    "other_lines",
    "populations",
    "reionisation",
    "sightlines",
    "surveys",
    "importance",
)
OTHER_MOCKS = ("--geometry", "clumpy"), ("--start", "pso"), ("--start", "uniform")
COMMANDS = [
    *([name] for name in (*ON_SPEED, *ON_GALAXIES, *ON_MOCKS, *ON_SAMPLES)),
    *(["mocks", option, value] for option, value in OTHER_MOCKS),
    *([name, geometry] for name in ("redshifts", "emulator") for geometry in GEOMETRIES),
]


def run(name, *arguments):
    """The lines that a benchmark prints, which are shown as they come; and its exit status."""
    command = [sys.executable, "-u", "-m", f"benchmarks.{name}", *arguments]
    print(f"\n== python -m {' '.join(command[3:])}", flush=True)
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line.rstrip())
    return lines, process.returncode


def main():
    known = list(dict.fromkeys(name for name, *_ in COMMANDS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    outcomes = {" ".join(command): run(*command) for command in COMMANDS if command[0] in names}
    print("\n== Summary")
    for label, (lines, status) in outcomes.items():
        missed = [line for line in lines if "  MISSED (" in line]
        left_out = [line for line in lines if line.startswith(("Skipped", "Not timed"))]
        crashed = "; it ended with an error" if status and not missed else ""
        held = sum("  holds (" in line for line in lines)
        print(f"{label}: {held} hold, {len(missed)} missed{crashed}")
        for line in (*missed, *dict.fromkeys(left_out)):
            print(f"    {line.strip()}")
    raise SystemExit(any(status for _, status in outcomes.values()))


if __name__ == "__main__":
    main()
