"""A kernel and ctypes must see the same fields in one record."""

import ctypes

import pytest
from numba import TypingError, cfunc

from edge_align.kernels.primitives.records import numba_signature
from edge_align.kernels.records import Detection, Track, Tracker


def run(function, *records):
    compiled = cfunc(numba_signature((None, *map(type, records))), _nrt=False)(function)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(records))(compiled.address)(*map(ctypes.addressof, records))


def test_kernels_read_and_write_each_kind_of_field_where_ctypes_has_it():
    def fill(tracker, track):
        tracker.microseconds = -(1 << 40) + track.id
        tracker.proposals[3] = Detection(track.predicted, track.seconds_lost, track.estimate.heads.log_error)
        tracker.estimate, tracker.model.is_ibug = track.estimate, 1
        tracker.descriptor[479] = track.template[2]

    tracker, track = Tracker(), Track(id=7, predicted=(1, 2), seconds_lost=3)
    track.estimate.frame, track.estimate.heads.log_error, track.template[2] = (5, 6, 7, 8), 4, -9
    expected = Tracker(microseconds=7 - (1 << 40), estimate=track.estimate)
    expected.proposals[3], expected.model.is_ibug, expected.descriptor[479] = (1, 2, 3, 4), 1, -9
    run(fill, tracker, track)
    assert bytes(tracker) == bytes(expected)


def test_a_field_that_a_record_lacks_does_not_compile():
    with pytest.raises(TypingError, match="Unknown attribute 'logit'"):
        run(lambda track: print(track.logit), Track())
