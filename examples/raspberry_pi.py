"""Follows the faces in front of a Raspberry Pi's camera, through Picamera2.

PYTHONPATH=board/python python3 raspberry_pi.py
"""

from picamera2 import Picamera2

import edge_align

WIDTH, HEIGHT = 640, 480

camera, tracker = Picamera2(), edge_align.Tracker()
camera.configure(camera.create_video_configuration({"size": (WIDTH, HEIGHT), "format": "YUV420"}))
camera.start()
while True:
    request = camera.capture_request()
    luma = request.make_array("main")[:HEIGHT, :WIDTH]  # Chroma lies below it, and rows may be padded.
    seconds = request.get_metadata()["SensorTimestamp"] / 1e9
    request.release()
    for face in tracker.update(luma, seconds):
        print(f"face {face.id} yaw {face.pose.yaw:.1f} pitch {face.pose.pitch:.1f} roll {face.pose.roll:.1f}")
