"""What a spectrograph does to a line: blur it, bin it and add noise."""

import lyakit
from lyakit_instrument.blur import Blur
from lyakit_instrument.line_spread import LineSpread
from lyakit_instrument.noise import Noise
from lyakit_instrument.pixels import Pixels


@lyakit.hookimpl
def lyakit_degraders() -> list[type[lyakit.Degrader]]:
    return [LineSpread, Blur, Pixels, Noise]
