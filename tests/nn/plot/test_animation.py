import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from plotted import RIGHT, X, contours, linear

from nn import plot


def test_each_frame_has_the_boundary_of_its_epoch_and_the_model_is_left_alone(tmp_path):
    model, (figure, ax), seen = linear([[4, 0]], [-1], "sigmoid"), plt.subplots(dpi=30), []
    recording, bias = plot.Recording(model), model.layers[0].neurons[0].b
    for bias.data in -2.0, np.nan:
        recording()
    bias.data = 5.0
    animation = plot.boundary_animation(recording, X, RIGHT, ax)

    def look(*_):
        line = contours(ax, filled=False)[0].get_paths()[0].vertices[:, 0]
        seen.append((ax.get_title(), round(line.mean(), 3), len(ax.child_axes), len(figure.axes)))

    animation.save(tmp_path / "film.gif", writer="pillow", progress_callback=look)
    assert seen == [("epoch 0", 0.25, 1, 1), ("epoch 1", 0.5, 1, 1)] and bias.data == 5
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 2
    assert animation._repr_html_().count("data:image/png") == 2
