"""Keeps each row's result on disk as it comes, so that neither a failure nor a crash loses the others."""

import json
import signal
import traceback
from pathlib import Path

from .harness import Result, measure

FOLDER = Path(__file__).parent.parent / "output"
PATIENCE = 120  # seconds for one row


def _give_up(*_):
    raise TimeoutError(f"the row took more than {PATIENCE} s")


class Journal:
    """The results for one seed and one number of rounds."""

    def __init__(self, seed, rounds, folder=FOLDER):
        self.rounds, self.path = rounds, folder / f"benchmarks-seed{seed}-rounds{rounds}.json"
        self.entries = json.loads(self.path.read_text(encoding="utf-8")) if self.path.exists() else {}

    def __contains__(self, row):
        return row.title in self.entries

    def __getitem__(self, row):
        return Result(row, *self.entries[row.title])

    def run(self, row):
        """Measure a row and keep its result, which is a failure if it raises."""
        # This stands if the process dies, so that a resumed run gets past the row.
        self._keep(Result(row, {}, failure="the process ended during this row"))
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(PATIENCE)
        try:
            self._keep(measure(row, self.rounds))
        except KeyboardInterrupt:
            del self.entries[row.title]
            self._save()
            raise
        except Exception as error:
            traceback.print_exc()
            self._keep(Result(row, {}, failure=f"{type(error).__name__}: {error}".splitlines()[0][:200]))
        finally:
            signal.alarm(0)
        return self[row]

    def _keep(self, result):
        self.entries[result.row.title] = result[1:]
        self._save()

    def _save(self):
        self.path.parent.mkdir(exist_ok=True)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(self.entries, indent=1), encoding="utf-8")
        draft.replace(self.path)
