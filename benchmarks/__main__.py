"""Run every row and write docs/performance.md, or run some rows and print them."""

import argparse
import re
import sys
from functools import partial

from . import report
from .groups import all_rows
from .harness import Row, clock
from .journal import Journal


def matches(row: Row, word: str) -> bool:
    """A group's name picks that group. Any other word picks the rows whose names hold it."""
    if word in report.TITLES:
        return word == row.group
    return bool(re.search(rf"(?<![\w,]){re.escape(word)}", f"{row.group} {row.name}", re.IGNORECASE))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"part of a row's name, or: {', '.join(report.TITLES)}")
    parser.add_argument("--seed", type=int, default=0, help="draws the random nets and shapes")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs each median is taken of")
    parser.add_argument("--list", action="store_true", help="name the rows, and run none")
    parser.add_argument("--resume", action="store_true", help="run only the rows that have no kept result")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    rows = all_rows(options.seed)
    for word in options.words:
        if not any(matches(row, word) for row in rows):
            parser.error(f"no row matches {word!r}: --list names them")
    if options.words:
        rows = [row for row in rows if any(matches(row, word) for word in options.words)]
    if options.list:
        print(*(row.title for row in rows), sep="\n")
        return
    journal = Journal(options.seed, options.rounds)
    if not (options.words or options.resume):
        journal.entries.clear()
    for row in rows:
        if not (options.resume and row in journal):
            print(row.title, flush=True)
            seconds, result = clock(partial(journal.run, row))
            print(f"    {report.line(result)} ({seconds:.0f} s to run)", flush=True)
    results = [journal[row] for row in rows]
    if not options.words:
        print(f"Wrote {report.write(results, options.seed, options.rounds)}")
    if failed := [f"  {result.row.title}: {result.failure}" for result in results if result.failure]:
        sys.exit("\n".join(["These rows failed. Name them to run them again:", *failed]))


if __name__ == "__main__":
    main()
