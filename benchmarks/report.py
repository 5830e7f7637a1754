"""Timing and Markdown tables."""

import time
from collections.abc import Callable, Iterable, Sequence


def measure_seconds(
    function: Callable, *args: object, run_count: int = 2, clock: Callable[[], float] = time.process_time
) -> float:
    """Return the minimum time over several runs. CPU time depends less on other load than elapsed time."""
    durations = []
    for _ in range(run_count):
        start = clock()
        function(*args)
        durations.append(clock() - start)
    return min(durations)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    print_rows(rows)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Print each row as soon as it is computed, because some take minutes."""
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
