"""Fitters that are neural networks: trained with Keras, evaluated with NumPy."""

import lyakit
from lyakit_dnn.npe import Npe
from lyakit_dnn.regression import Dnn, McDnn


@lyakit.hookimpl
def lyakit_fitters() -> list[type[lyakit.Fitter]]:
    return [Dnn, McDnn, Npe]
