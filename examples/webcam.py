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

NARROW_EYE = 0.2  # Height over width. The least that is taken as usual at first, when the eyes may be shut.
tracker = edge_align.Tracker()
usual_openness: dict[int, float] = {}
while (read := capture.read())[0]:
    # A live frame was taken just now, which is the default.
    faces = tracker.update(read[1], None if live else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    usual_openness = {face.id: usual_openness.get(face.id, max(face.openness.left_eye, NARROW_EYE)) for face in faces}
    for face in faces:
        openness = (face.openness.left_eye + face.openness.right_eye) / 2
        blinking = openness < 0.7 * usual_openness[face.id]
        # Only open eyes teach it, and it falls slowly, so that eyes which droop or stay shut never become the usual.
        rate = 0 if blinking else 0.02 if openness > usual_openness[face.id] else 0.001
        usual_openness[face.id] += rate * (openness - usual_openness[face.id])
        yaw, pitch, roll = face.pose
        print(f"face {face.id}: yaw {yaw:+3.0f} pitch {pitch:+3.0f} roll {roll:+3.0f}{' blink' * blinking}")
