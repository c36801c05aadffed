"""Fourier transforms. A complex number is a last axis of two floats."""

import numpy as np

from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.table import Array, rounded


@rounded("STFT")
def short_time_transform(
    signal: Array, step: Array, window: Array = None, length: Array = None, *, onesided: int = 1
) -> Array:
    values = signal.astype(np.float64)
    if signal.ndim == 3:  # torch's exporter leaves out the last axis of a real signal.
        require(signal.shape[2] == 1 or not onesided, "a complex signal has two sides")
        values = values @ np.array([1, 1j])[: signal.shape[2]]
    size = len(window) if length is None else length.item()
    require(step.item() > 0 and (window is None or len(window) == size), "the frames are not valid")
    frames = np.lib.stride_tricks.sliding_window_view(values, size, 1)[:, :: step.item()]
    if window is not None:
        frames = frames * window
    spectra = np.fft.rfft(frames.real) if onesided else np.fft.fft(frames)
    return np.stack([spectra.real, spectra.imag], -1)
