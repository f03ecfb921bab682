import ctypes

import numpy as np
from numba import cfunc

from edge_align.kernels.primitives.records import numba_signature
from edge_align.kernels.records import Background, Thumbnail
from edge_align.kernels.tracking.illumination import column_medians, fit_rows


def test_the_rows_and_the_columns_get_their_weighted_medians():
    @cfunc(numba_signature((None, Background, Thumbnail)), _nrt=False)
    def fit(background, thumbnail):
        fit_rows(background, thumbnail, thumbnail.gains)
        column_medians(thumbnail.ratios, thumbnail.weights, background.columns, background.rows, thumbnail.logs)

    call, random = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(fit.address), np.random.default_rng(0)
    for columns, rows in [(8, 1), (8, 160), (96, 13), *random.integers((1, 1), (6, 30), (20, 2)) * (8, 1)]:
        background, thumbnail, cells = Background(columns=columns, rows=rows), Thumbnail(), rows * columns
        ratios, weights = random.integers(-2000, 2000, (rows, columns)), random.integers(1, 67, (rows, columns))
        thumbnail.ratios[:cells], thumbnail.weights[:cells] = ratios.ravel(), weights.ravel()
        call(ctypes.addressof(background), ctypes.addressof(thumbnail))
        for axis, medians in enumerate((thumbnail.logs[:columns], np.reshape(thumbnail.gains[:cells], ratios.shape))):
            for beyond in (ratios - medians > 1, ratios - medians < -1):
                assert ((weights * beyond).sum(axis) <= weights.sum(axis) / 2).all()
