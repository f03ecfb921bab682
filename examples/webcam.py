"""Follows the faces in front of a webcam, and says where they look and when they blink.

python examples/webcam.py [CAMERA_NUMBER | VIDEO]
"""

import sys

import cv2

import edge_align

source = sys.argv[1] if len(sys.argv) > 1 else "0"
live = source.isdecimal()
capture = cv2.VideoCapture(int(source) if live else source)
if not capture.isOpened():
    sys.exit(f"error: {source} cannot be opened.")

tracker = edge_align.Tracker()
while (read := capture.read())[0]:
    # A live frame was taken just now, which is the default.
    seconds = None if live else capture.get(cv2.CAP_PROP_POS_FRAMES) / (capture.get(cv2.CAP_PROP_FPS) or 30)
    for face in tracker.update(read[1], seconds):
        (yaw, pitch, roll), blinking = face.pose, all(each > 0.8 for each in face.closure)
        print(f"face {face.id}: yaw {yaw:+3.0f} pitch {pitch:+3.0f} roll {roll:+3.0f}{' blink' * blinking}")
