"""`boundary_animation`: a decision boundary as it learns."""

from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from ..metrics import default_threshold
from .boundary import decision_boundary, in_models_order
from .recording import Recording, borrowed


class _Film(FuncAnimation):
    def _repr_html_(self) -> str:
        """A notebook plays it, which matplotlib leaves to a setting."""
        return self.to_jshtml()


def boundary_animation(
    recording: Recording, X: Any, y: Any, ax: Axes | None = None, *, threshold: float | None = None
) -> FuncAnimation:
    """`decision_boundary` for each frame of a recording, at ten frames a second.

    A notebook plays the result. Its `save` writes a ".gif" or an ".html", or with ffmpeg an ".mp4".
    """
    if not isinstance(recording, Recording):
        raise TypeError(
            f"recording must be a Recording, got {type(recording).__name__}. "
            "Make one with plot.Recording(model), and pass it to fit as the callback"
        )
    kept = recording.finite()
    with borrowed(kept) as model:
        kept.load(-1)
        if threshold is None:  # one for all frames, or the line would jump
            threshold = default_threshold(model, *in_models_order(model, X, y)[:2])
        stage = decision_boundary(model, X, y, ax, threshold=threshold)
    figure = stage.figure.figure

    def draw(frame: int) -> list[Any]:
        with borrowed(kept):
            kept.load(frame)
            stage.clear()
            decision_boundary(model, X, y, stage, threshold=threshold).set_title(
                f"epoch {kept.epochs[frame]}"
            )
        return []

    if ax is None:  # lay it out once, or the picture would shake as the colour bar's numbers change
        stage.set_title("epoch")
        figure.get_layout_engine().set(rect=(0, 0, 0.97, 1))  # type: ignore[union-attr, call-arg]
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    return _Film(figure, draw, len(kept.epochs), interval=100, repeat_delay=1000)
