import io

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def rendered_but_never_shown(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda *args, **kwargs: pytest.fail("show was called"))
    yield
    figures = list(map(plt.figure, plt.get_fignums()))
    plt.close("all")
    for figure in figures:
        figure.set_layout_engine("none")  # laying out is slow, and would draw it all again
        figure.savefig(io.BytesIO(), format="raw", dpi=30)
