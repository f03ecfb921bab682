"""Network cameras, played by small servers on loopback."""

import base64
import json
import re
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from fractions import Fraction
from itertools import count, islice, pairwise
from socketserver import StreamRequestHandler, ThreadingTCPServer

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_align.data.video.encoding import Encoder
from edge_align.data.video.frame import Frame
from edge_align.data.video.live import LiveFrames
from edge_align.data.video.source import Video
from edge_align.errors import without_secrets

PASSWORD, RATE = "s3cret", 25
SDP = "v=0\r\ns=Camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


class Camera(StreamRequestHandler):
    """Speaks RTSP over TCP, and HTTP. Each connection that plays takes its number of frames from `server.sessions`."""

    def handle(self):
        with suppress(OSError):
            while request := "".join(iter(lambda: self.rfile.readline().decode().strip("\r\n") + "\n", "\n")):
                if self.answer(request):
                    return

    def answer(self, request):
        method, path, protocol = request.split()[:3]
        sequence = "".join(f"{line}\r\n" for line in re.findall(r"CSeq: \d+", request))

        def reply(status, headers="", body=b""):
            length = "" if body is None else f"Content-Length: {len(body)}\r\n"
            self.wfile.write(f"{protocol} {status}\r\n{sequence}{headers}{length}\r\n".encode() + (body or b""))

        if base64.b64encode(f"admin:{PASSWORD}".encode()).decode() not in request:
            reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n')
        elif path == "/clip.avi":
            reply("200 OK", body=self.server.file)
        elif path == "/clip.ts":
            reply("200 OK", "Transfer-Encoding: chunked\r\n", None)
            self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(self.server.file), self.server.file))
        elif not self.server.sessions:
            reply("503 Service Unavailable")
        elif method == "GET":
            reply("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame\r\n", None)
            self.play(self.send_jpeg)
        elif method == "DESCRIBE":
            reply("200 OK", "Content-Type: application/sdp\r\n", SDP.encode())
        else:
            reply("200 OK", "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n")
            if method == "PLAY":
                self.sequence = count()
                self.play(self.send_h264)
        return method in ("GET", "PLAY")

    def play(self, send):
        for number in range(self.server.sessions.pop(0)):
            send(number)
            time.sleep(1 / RATE)

    def send_jpeg(self, number):
        jpeg = self.server.jpeg
        self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg))

    def send_h264(self, number):
        units = [unit.rstrip(b"\0") for unit in self.server.h264.split(b"\0\0\1")[1:]]
        for unit in units:
            marker = 0x80 * (unit is units[-1])
            header = struct.pack(">2BH2I", 0x80, 96 | marker, next(self.sequence), number * 90_000 // RATE, 1)
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(header + unit)) + header + unit)


@pytest.fixture
def camera(stage, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    image, encoder = cv2.resize(stage((320 + 240j, 220, 0)), (320, 240)), av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 320, 240, "yuv420p", Fraction(1, RATE)
    encoder.options = {"tune": "zerolatency", "g": "1", "threads": "1", "qp": "28"}
    with ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.daemon_threads, server.jpeg = True, cv2.imencode(".jpg", image)[1].tobytes()
        server.h264 = bytes(encoder.encode(av.VideoFrame.from_ndarray(image, "gray"))[0])
        server.url = lambda scheme, path="live", password=PASSWORD: (
            f"{scheme}://admin:{password}@127.0.0.1:{server.server_address[1]}/{path}"
        )
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_is_tracked_across_a_break_and_its_end_is_an_error(camera, cli, scheme):
    camera.sessions = [60, 60]
    done = cli("track", camera.url(scheme), "--interval", "1", "--reconnect", "4")
    lines = list(map(json.loads, done.out.splitlines()))
    assert done.status == 1 and "Reconnections: 1" in done.err and "went away" in done.err and not camera.sessions
    assert all(len(line["faces"]) == 1 for line in lines) and lines[-1]["frame"] > 100
    assert all(first["seconds"] < second["seconds"] for first, second in pairwise(lines))
    assert PASSWORD not in done.out + done.err


def test_sigterm_is_the_normal_end_of_a_stream(camera, tmp_path):
    camera.sessions = [1500]
    command = [sys.executable, "-m", "edge_align", "track", camera.url("rtsp"), "--json", "--out", tmp_path / "t.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and process.stdout.readline()
        process.terminate()
        process.communicate()
    assert process.returncode == 0 and [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_file_on_a_web_server_loses_no_frame(camera, make_clip, tmp_path):
    camera.file = make_clip(tmp_path / "clip.avi", 20).read_bytes()
    video = Video(camera.url("http", "clip.avi"))
    assert [frame.number for frame in video] == list(range(20)) and not video.is_live and video.cut_short is None


def test_a_file_of_unstated_length_is_read_once_and_whole(camera, tmp_path):
    with closing(Encoder(tmp_path / "clip.mkv", 1)) as encoder:
        for second in range(30):
            encoder.write(np.full((48, 64, 3), 8 * second, np.uint8), 5 * second)
    with av.open(tmp_path / "clip.mkv") as source, av.open(tmp_path / "clip.ts", "w") as remuxed:
        stream = remuxed.add_stream_from_template(source.streams.video[0])
        for packet in (each for each in source.demux() if each.size):
            packet.stream = stream
            remuxed.mux(packet)
    camera.file, video = (tmp_path / "clip.ts").read_bytes(), Video(camera.url("http", "clip.ts"), patience=5)
    assert [frame.number for frame in islice(video, 99)] == list(range(30)) and video.cut_short is None


def test_a_slow_consumer_gets_the_newest_frames():
    taken, sent = threading.Event(), threading.Event()

    def connection():
        for number in range(100):
            yield Frame(0, number / RATE, None, "grey")
            taken.wait()
        sent.set()

    live, numbers = LiveFrames(connection(), None, 0), []
    for frame in live:
        numbers.append(frame.number)
        taken.set(), sent.wait()
    assert (numbers, live.dropped) == ([0, 97, 98, 99], 96)


@pytest.mark.parametrize(
    "command",
    ["track URL", "track clip.mp4 URL", "track URL --raw grey:8x8", "track 0 --model URL", "distill URL --out my.eam",
     "label URL --out labels", "align URL", "evaluate URL x", "URL"],
)  # fmt: skip
def test_no_message_holds_a_password(camera, cli, command):
    url = camera.url("rtsp", "live?pwd=a hunter2", password="hunter2")
    done = cli(*(url if word == "URL" else word for word in command.split()))
    assert done.status and "127.0.0.1" in done.err and "hunter2" not in done.out + done.err


@given(st.text(st.characters(exclude_characters="\n"), max_size=9))
def test_a_password_may_hold_any_character(odd):
    shown = "rtsp://... fails." if "=" in odd else "rtsp://camera:554/live fails."
    assert without_secrets(f"rtsp://admin:{odd}@camera:554/live fails.") == shown
    assert "hunter2" not in without_secrets(f"http://camera/?pwd={''.join(odd.split())}@hunter2 fails.")
