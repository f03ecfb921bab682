"""Follows the faces in a GStreamer pipeline's video, through an appsink.

PYTHONPATH=board/python python3 gstreamer.py "libcamerasrc ! video/x-raw,width=640,height=480"
"""

import sys

import gi
import numpy as np

import edge_align

gi.require_versions({"Gst": "1.0", "GstApp": "1.0", "GstVideo": "1.0"})
from gi.repository import Gst, GstApp, GstVideo  # noqa: E402, F401  # GstApp gives the sink its methods.

Gst.init(None)
# Each of these formats begins with a luma plane, so most cameras' frames need no conversion.
formats = "video/x-raw,format={NV12,NV21,I420,GRAY8}"
source = sys.argv[1] if len(sys.argv) > 1 else "v4l2src"
pipeline = Gst.parse_launch(f"{source} ! videoconvert ! {formats} ! appsink name=sink max-buffers=1 sync=false")
sink, bus, tracker = pipeline.get_by_name("sink"), pipeline.get_bus(), edge_align.Tracker()
pipeline.set_state(Gst.State.PLAYING)
while True:
    sample = sink.try_pull_sample(Gst.SECOND)
    if problem := bus.pop_filtered(Gst.MessageType.ERROR):
        sys.exit(f"error: {problem.parse_error()[0].message}")
    if sample is None and sink.is_eos():
        break
    if sample is None:
        continue
    buffer, about = sample.get_buffer(), GstVideo.VideoInfo.new_from_caps(sample.get_caps())
    rows = buffer.extract_dup(about.offset[0], about.stride[0] * about.height)
    luma = np.frombuffer(rows, np.uint8).reshape(about.height, -1)[:, : about.width]
    for face in tracker.update(luma, buffer.pts / Gst.SECOND):
        print(f"face {face.id} yaw {face.pose.yaw:.1f} pitch {face.pose.pitch:.1f} roll {face.pose.roll:.1f}")
pipeline.set_state(Gst.State.NULL)
