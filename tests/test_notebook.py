"""Runs the tour notebook."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

TOUR = Path(__file__).parents[1] / "examples" / "tour.ipynb"


def test_the_tour_draws_inline_without_noise_agrees_with_its_hand_steps_and_learns_xor(tmp_path):
    notebook = nbformat.read(TOUR, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "clear the notebook's outputs before committing it"
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert [output for cell in cells for output in cell.outputs if output.output_type == "stream"] == []
    for cell in cells:
        assert ("image/svg+xml" in cell.outputs[0].data) == ("draw(" in cell.source)
    assert cells[-1].outputs[0].data["text/plain"] == "[0.0, 1.0, 1.0, 0.0]"
    [comparison] = [cell for cell in cells if "by_hand ==" in cell.source]
    assert comparison.outputs[0].data["text/plain"] == "True"
