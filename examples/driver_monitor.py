"""Watches a driver for blinks, drowsiness, yawns and eyes off the road. It is a demonstration, not a safety device.

python examples/driver_monitor.py [CAMERA_NUMBER | VIDEO] [ROAD_YAW ROAD_PITCH]

The two angles are the gaze of a driver who looks at the road, which depends on where the camera is mounted.
"""

import math
import sys
import time
from collections import deque

import cv2

import edge_align

SHUT, HALF_OPEN, OPEN = 0.8, 0.6, 0.3  # Closures. The gaps between them keep noise from counting as blinks.
WIDE_MOUTH, OFF_ROAD_DEGREES, LONGEST_BLINK, PERCLOS_SECONDS = 0.5, 25, 0.5, 60
ALERT_SECONDS = {"eyes shut": 1.0, "yawn": 1.5, "eyes off the road": 2.0, "eyes not visible": 1.0}
GAP_SECONDS = 0.25  # A condition outlasts a gap this short, so that a noisy or missed frame cancels no alert.
LIPS = slice(60, 68)


class Monitor:
    def __init__(self, road: tuple[float, ...] = (0, 0)) -> None:
        self.road, self.blinks, self.off_road = road, 0, False
        self.spans: dict[str, tuple[float, float]] = {}  # When each current condition began, and when it last held.
        self.history: deque[tuple[float, bool]] = deque()  # Of the frames that showed an eye: the time, and if shut.

    @property
    def perclos(self) -> float:
        """The share of the last minute, as far as an eye was in view, for which the eyes were 80% shut."""
        return sum(shut for _, shut in self.history) / len(self.history) if self.history else math.nan

    def update(self, face: edge_align.Face | None, now: float) -> list[str]:
        """Take in a frame's face, and return the alerts that hold."""
        closures = [each for each in face.closure if not math.isnan(each)] if face else []
        closure = min(closures, default=math.nan)  # One open eye is enough to see with.
        shut = closure > (HALF_OPEN if "eyes shut" in self.spans else SHUT)
        if closures:
            self.history.append((now, closure > SHUT))
        while self.history and self.history[0][0] < now - PERCLOS_SECONDS:
            self.history.popleft()
        if face and not shut:  # A blink does not end a glance. Behind sunglasses, the head stands in for the gaze.
            looking = face.pose[:2] if math.isnan(face.gaze.yaw) else face.gaze
            self.off_road = math.dist(looking, self.road) > OFF_ROAD_DEGREES
        yawning = face is not None and face.openness.mouth > WIDE_MOUTH and not face.visibility[LIPS].max() < 0.5

        for name, holds in zip(ALERT_SECONDS, (shut, yawning, self.off_road, not closures), strict=True):
            began, last = self.spans.get(name, (now, now))
            if holds:
                self.spans[name] = began, now
            elif name in self.spans and (now - last > GAP_SECONDS or (name == "eyes shut" and closure < OPEN)):
                del self.spans[name]
                self.blinks += name == "eyes shut" and bool(closures) and last - began < LONGEST_BLINK
        return [name for name, (began, last) in self.spans.items() if last - began >= ALERT_SECONDS[name]]


def driver(faces: list[edge_align.Face]) -> edge_align.Face | None:
    """Take the nearest face. In a car, also give the tracker a `region` that leaves the other seats out."""
    return max(faces, key=lambda face: face.box[2], default=None)


def video_seconds(capture: cv2.VideoCapture) -> float:
    """A raw H.264 recording has no timestamps, so its frames are counted."""
    counted = (capture.get(cv2.CAP_PROP_POS_FRAMES) - 1) / (capture.get(cv2.CAP_PROP_FPS) or 30)
    return capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or counted


if __name__ == "__main__":
    source, *road = sys.argv[1:] or ["0"]
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    if not capture.isOpened() or len(road) not in (0, 2):
        sys.exit(__doc__ if capture.isOpened() else f"error: {source} cannot be opened.")
    # A tracker of one face would stay with a passenger, once it had lost the driver for a moment.
    tracker, monitor = edge_align.Tracker(), Monitor(tuple(map(float, road or (0, 0))))
    start, printed = time.monotonic(), None
    while (read := capture.read())[0]:
        now = time.monotonic() - start if source.isdecimal() else video_seconds(capture)
        alerts = monitor.update(driver(tracker.update(read[1], now)), now)
        state = monitor.blinks, alerts, now // 10  # PERCLOS is printed at least every 10 seconds.
        if state != printed:
            print(f"{now:6.1f} s: {monitor.blinks} blinks, PERCLOS {monitor.perclos:.0%}", *alerts, sep=", ")
            printed = state
