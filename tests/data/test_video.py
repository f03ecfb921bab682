"""Videos as cameras and FFmpeg's own program write them."""

import json
import select
import shlex
import socket
import subprocess

import av
import numpy as np
import pytest

from edge_align import EdgeAlignError, find_faces
from edge_align.data.images import write_image
from edge_align.data.video.source import Video

FRAMES = 75
H264 = "-c:v libx264 -preset ultrafast -crf 18"


@pytest.fixture(scope="module")
def convert(need, stage, tmp_path_factory):
    """Makes a file from three seconds of a face that drifts, at 640 x 480 and 25 frames a second."""
    need("ffmpeg")
    folder = tmp_path_factory.mktemp("videos")
    np.array([stage((300 + 240j + step, 200, 0)) for step in range(FRAMES)]).tofile(folder / "frames")

    def run(name, options, source="-i source.mp4"):
        subprocess.run(shlex.split(f"ffmpeg -v error -y {source} {options} {name}"), cwd=folder, check=True)
        return folder / name

    raw = "-f rawvideo -pix_fmt gray -s 640x480 -r 25 -i frames"
    run("source.mp4", "-c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -g 25", raw)
    return run


def first_face(frame):
    (face,) = find_faces(frame.pixels)
    return face


@pytest.mark.parametrize(
    ("name", "options", "width"),
    [
        ("interlaced.mts", f"{H264} -flags +ildct+ilme", 640),
        ("interlaced.mpg", "-c:v mpeg2video -q 2 -flags +ildct+ilme", 640),
        ("tape.dv", "-target pal-dv -aspect 4:3", 768),
        ("anamorphic.mp4", f"{H264} -vf scale=320:480 -aspect 4:3", 640),
        ("anamorphic.mkv", "-c:v mpeg4 -q 2 -vf scale=1280:480 -aspect 4:3", 640),
        ("reordered.avi", "-c copy", 640),
        ("piped.avi", "-c:v mjpeg -q 2 -seekable 0", 640),
        ("deep.mkv", "-c:v ffv1 -pix_fmt yuv420p10le", 640),
        ("bare.h265", "-c:v libx265 -preset ultrafast -x265-params log-level=none", 640),
        ("repeats.ogv", "-c:v libtheora -q 7 -vf tpad=stop_mode=clone:stop=9", 640),
    ],
)
def test_each_kind_of_file_shows_the_same_face(convert, stage, name, options, width):
    video, (expected,) = Video(convert(name, options)), find_faces(stage((300 + 240j, 200, 0)))
    frames = list(video)
    assert (video.cut_short, video.problems) == (None, []) and FRAMES <= len(frames) <= FRAMES + 9
    assert [frame.seconds for frame in frames[:FRAMES]] == pytest.approx(np.arange(FRAMES) / 25)
    assert frames[0].in_colour().shape == (width * 3 // 4, width, 3)
    assert abs(first_face(frames[0]).points * 640 / width - expected.points).mean() < 1
    assert frames[0].pixels.mean() == pytest.approx(stage((300 + 240j, 200, 0)).mean(), abs=2)
    assert frames[0].pixels.std() == pytest.approx(stage((300 + 240j, 200, 0)).std(), rel=0.04)


def test_fields_taken_at_different_times_leave_no_comb(convert):
    woven = convert("woven.ts", f"{H264} -vf 'select=not(mod(n\\,8)),tinterlace=4' -fps_mode vfr -flags +ildct+ilme")
    with av.open(woven) as plain:
        images = [list(plain.decode(video=0))[1].to_ndarray(format="gray"), list(Video(woven))[1].pixels]
    combed, mended = (abs(np.diff(image.astype(int), 2, axis=0)).mean() for image in images)
    assert mended < combed / 3


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("transpose=clock", (0, -1, 1, 0)),
        ("transpose=cclock", (0, 1, -1, 0)),
        ("hflip", (-1, 0, 0, 1)),
        ("hflip,vflip", (-1, 0, 0, -1)),
    ],
)
def test_a_phones_video_is_set_upright(convert, stage, stored, shown):
    path, (a, b, c, d) = convert("phone.mp4", f"{H264} -frames 3 -vf {stored}"), np.left_shift(shown, 16)
    content, matrix = path.read_bytes(), np.array([a, b, 0, c, d, 0, 0, 0, 1 << 30], ">i4").tobytes()
    at = content.index(b"tkhd") + 44
    path.write_bytes(content[:at] + matrix + content[at + len(matrix) :])
    assert abs(list(Video(path))[-1].pixels.astype(int) - stage((302 + 240j, 200, 0))).mean() < 2


@pytest.fixture(scope="module")
def changing(convert):
    """Two recordings of different shapes, joined."""
    first, second = convert("first.ts", H264), convert("second.ts", f"{H264} -vf crop=360:480")
    first.write_bytes(first.read_bytes() + second.read_bytes())
    return first


def test_a_stream_that_changes_size_keeps_each_frames_shape_and_its_time_goes_on(changing):
    frames = list(Video(changing))
    assert [frame.pixels.shape for frame in frames] == [(480, 640)] * FRAMES + [(480, 360)] * FRAMES
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(2 * FRAMES) / 25)


VARIABLE_RATE = "-vf 'select=lt(n\\,20)+not(mod(n\\,4))' -fps_mode vfr"
LONGER_SOUND = "-i source.mp4 -f lavfi -i sine=d=7"


@pytest.mark.parametrize(
    ("name", "options", "source"),
    [
        ("trimmed.mp4", "-c copy -movflags faststart", "-ss 1.5 -i source.mp4"),
        ("variable.webm", f"{VARIABLE_RATE} -c:v libvpx -deadline realtime", "-i source.mp4"),
        ("sound.mkv", "-c:v copy", LONGER_SOUND),
        ("sound.mp4", "-c:v copy -movflags faststart", LONGER_SOUND),
        ("paused.mkv", f"{H264} -vf 'select=not(between(n\\,10\\,50))' -fps_mode vfr", "-i source.mp4"),
        ("late.mkv", "-c copy -output_ts_offset 10", "-i source.mp4"),
        *((f"plain.{suffix}", "", "-i source.mp4") for suffix in ("avi", "flv", "ogv", "ts", "wmv")),
    ],
)
def test_a_whole_file_passes_and_one_cut_to_93_percent_does_not(convert, cli, name, options, source):
    path = convert(name, options, source)
    done = cli("track", path, "--model", "lbf")
    assert done.status == 0 and "warning" not in done.err
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 93 // 100])
    done = cli("track", path, "--model", "lbf")
    assert done.status == 1 and "is cut short" in done.err and done.out


def test_a_packet_that_will_not_decode_costs_one_frame(convert):
    path = convert("damaged.avi", "-c:v mjpeg")
    with av.open(path) as container:
        packet = list(container.demux())[30]
        path.write_bytes(path.read_bytes().replace(bytes(packet), b"\x55" * packet.size))
    video = Video(path)
    assert [round(25 * frame.seconds) for frame in video] == [*range(30), *range(31, FRAMES)]
    assert video.cut_short is None and "1 of its frames" in video.problems[0]


def test_numbered_pictures_are_a_video(stage, cli, refused, tmp_path):
    for number in (98, 99, 100, 102):
        write_image(tmp_path / f"frames/f{number:02}.png", stage((320 + 240j, 140, 0)))
    for source, seconds in (("frames/f%02d.png", [0, 0.1, 0.2, 0.4]), ("frames", [0, 0.1, 0.2, 0.3])):
        lines = list(map(json.loads, cli("track", source, "--fps", "10", "--interval", "1").out.splitlines()))
        assert [(line["seconds"], len(line["faces"])) for line in lines] == [(each, 1) for each in seconds]
    assert "holds no frame" in refused("track", "frames/g%02d.png")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_drawn_video_keeps_the_timing_and_shape_in_a_format_that_browsers_play(convert, cli, tmp_path, suffix):
    source = convert("odd.mkv", f"{H264} {VARIABLE_RATE} -s 320x480 -aspect 641:480")
    assert cli("track", source, "--draw", f"drawn.{suffix}").status == 0
    with av.open(tmp_path / f"drawn.{suffix}") as drawn:
        codec, times = drawn.streams.video[0].codec_context, [frame.time for frame in drawn.decode(video=0)]
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 642, 480)
    assert times == pytest.approx([frame.seconds for frame in Video(source)], abs=1e-3) and times[-1] == 72 / 25


def test_a_frame_of_another_shape_is_drawn_between_bars(changing, cli, tmp_path):
    cli("track", changing, "--draw", "drawn.mp4")
    last = list(Video(tmp_path / "drawn.mp4"))[-1].pixels
    assert last[:, :135].max() < 10 and last[:, 505:].max() < 10 and last[:, 145:495].mean() > 60


def test_a_playlist_on_the_disk_opens_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        with pytest.raises(EdgeAlignError, match="holds no frame"):
            list(Video(tmp_path / "a.m3u8"))
        assert select.select([server], [], [], 0)[0] == []
