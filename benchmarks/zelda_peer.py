"""Time zELDA's network-only Monte Carlo fit. It runs in zELDA's own environment.

Reads [file, redshift, resolving power] lists as JSON, and prints the CPU seconds of each fit.
"""

import json
import sys
import time

import Lya_zelda
import numpy as np
from threadpoolctl import threadpool_limits

LYA = 1215.67


def seconds_to_fit(network, file, z, resolution):
    wavelength, flux, error = np.loadtxt(file).T
    # zELDA takes the brightest pixel for the line, so it needs a cut-out.
    near = (abs(wavelength / (1 + z) - LYA) < 6) & (error > 0)
    widths = LYA * (1 + z) / resolution, np.median(np.diff(wavelength[near]))
    columns = wavelength[near], flux[near], error[near]
    start = time.process_time()
    Lya_zelda.NN_measure(*columns, *widths, network["Machine"], network["w_rest"], N_iter=1000)
    return time.process_time() - start


if __name__ == "__main__":
    loaded = Lya_zelda.Load_NN_model("Outflow")
    with threadpool_limits(1):
        print(json.dumps([seconds_to_fit(loaded, *job) for job in json.load(sys.stdin)]))
