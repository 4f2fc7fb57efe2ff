import numpy as np
import pytest
from plotted import RIGHT, Custom, Line, X

import nn
from nn import plot


@pytest.mark.parametrize("frames", [2, 3, 8])
def test_a_recording_keeps_the_first_the_latest_and_an_even_spread(frames):
    model = Line()
    model.offset.data = 0
    recording = plot.Recording(model, frames)
    for epoch in range(1, 70):
        model.offset.data = epoch
        recording()
        epochs = recording.epochs
        assert (epochs[0], epochs[-1]) == (0, epoch) and min(epoch, frames / 2) <= len(epochs) <= frames
        assert len(set(np.diff(epochs[:-1]))) <= 1
    for frame, epoch in enumerate(recording.epochs):
        recording.load(frame)
        assert model.offset.data == epoch


def test_a_second_fit_counts_on_from_the_first():
    recording = plot.Recording(model := Line())
    for _ in range(2):
        nn.fit(model, X, RIGHT, epochs=2, callback=recording)
    assert recording.epochs == [0, 1, 2, 3, 4]


def test_a_model_that_has_changed_its_layers_is_refused():
    recording = plot.Recording(model := Custom())
    model.second = nn.Layer(3, 1)
    with pytest.raises(ValueError, match="layers have changed"):
        plot.gradients(recording, X, RIGHT)
