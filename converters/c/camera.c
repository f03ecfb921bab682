/* Tracks the faces in raw NV12 or YUYV frames from a V4L2 camera or a pipe, and prints a line for each face.
 *
 *   cc camera.c libedge_align.a -o camera
 *   ./camera model.eam detector.eam /dev/video0 yuyv 640 480
 *   ffmpeg -i clip.mp4 -f rawvideo -pix_fmt nv12 - | ./camera model.eam detector.eam - nv12 640 480
 *
 * A last argument of 90, 180 or 270 is the clockwise rotation that would set the frames upright.
 */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include <linux/videodev2.h>

#include "edge_align.h"

enum { BUFFERS = 4, MOST_FACES = 4, PIPE_MICROSECONDS = 33333 };

static void *tracker;
static int width, height, yuyv;

static void check(int good, const char *what, const char *why) {
    if (good) return;
    fprintf(stderr, "error: %s: %s\n", what, why ? why : strerror(errno));
    exit(1);
}

static void open_model(ea_model *model, const char *path) {
    struct stat about;
    int file = open(path, O_RDONLY);
    check(file >= 0 && fstat(file, &about) == 0, path, NULL);
    const void *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    check(bytes != MAP_FAILED, path, NULL);
    close(file);
    ea_status status = ea_open(model, bytes, (uint32_t)about.st_size);
    check(status == EA_OK, path, ea_status_message(status));
}

static void track(const uint8_t *pixels, int stride, int64_t microseconds) {
    static float points[MOST_FACES * 2 * EA_MAX_LANDMARKS];
    static long frame;
    ea_face faces[MOST_FACES];
    uint32_t count;
    ea_status status = ea_track(tracker, pixels, width, height, stride, yuyv ? EA_YUYV : EA_NV12, microseconds, faces,
                                points, MOST_FACES, &count);
    check(status == EA_OK, "a frame", ea_status_message(status));
    for (const ea_face *face = faces; face < faces + count; face++)
        printf("frame %ld id %u confidence %.2f box %.1f %.1f %.1f %.1f yaw %.1f pitch %.1f roll %.1f"
               " closure %.2f %.2f\n", frame, (unsigned)face->id, face->confidence, face->box[0], face->box[1],
               face->box[2], face->box[3], face->yaw, face->pitch, face->roll, face->closure[0], face->closure[1]);
    fflush(stdout);
    frame++;
}

static void read_pipe(FILE *stream) {
    size_t size = (size_t)width * (size_t)height * (yuyv ? 4 : 3) / 2, got;
    uint8_t *frame = (uint8_t *)malloc(size);
    check(frame != NULL, "a frame", NULL);
    for (int64_t now = 0; (got = fread(frame, 1, size, stream)) == size; now += PIPE_MICROSECONDS)
        track(frame, yuyv ? 2 * width : width, now);
    check(got == 0, "the last frame", "is cut short; check the format and the size");
}

static void ask(int device, unsigned long request, void *about, const char *what) {
    int result;
    do result = ioctl(device, request, about);
    while (result < 0 && errno == EINTR);
    check(result == 0, what, NULL);
}

static struct v4l2_buffer capture_buffer(unsigned index) {
    struct v4l2_buffer buffer;
    memset(&buffer, 0, sizeof buffer);
    buffer.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, buffer.memory = V4L2_MEMORY_MMAP, buffer.index = index;
    return buffer;
}

static void read_camera(int device) {
    struct v4l2_format format;
    memset(&format, 0, sizeof format);
    uint32_t wanted = yuyv ? V4L2_PIX_FMT_YUYV : V4L2_PIX_FMT_NV12;
    format.type = V4L2_BUF_TYPE_VIDEO_CAPTURE;
    format.fmt.pix.width = (uint32_t)width, format.fmt.pix.height = (uint32_t)height, format.fmt.pix.pixelformat = wanted;
    ask(device, VIDIOC_S_FMT, &format, "setting the camera's format");
    check(format.fmt.pix.pixelformat == wanted, "the camera", "does not give that format");
    width = (int)format.fmt.pix.width, height = (int)format.fmt.pix.height; /* It picks the nearest size that it has. */
    size_t luma_size = (size_t)format.fmt.pix.bytesperline * (size_t)height;

    struct v4l2_requestbuffers request;
    memset(&request, 0, sizeof request);
    request.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, request.memory = V4L2_MEMORY_MMAP, request.count = BUFFERS;
    ask(device, VIDIOC_REQBUFS, &request, "asking for buffers");
    void *mapped[BUFFERS];
    for (unsigned index = 0; index < request.count && index < BUFFERS; index++) {
        struct v4l2_buffer buffer = capture_buffer(index);
        ask(device, VIDIOC_QUERYBUF, &buffer, "finding a buffer");
        mapped[index] = mmap(NULL, buffer.length, PROT_READ, MAP_SHARED, device, buffer.m.offset);
        check(mapped[index] != MAP_FAILED && buffer.length >= luma_size, "mapping a buffer", NULL);
        ask(device, VIDIOC_QBUF, &buffer, "queueing a buffer");
    }
    ask(device, VIDIOC_STREAMON, &request.type, "starting the camera");

    /* Capture buffers are often uncached, and tracking makes scattered reads. One straight copy is far cheaper. */
    uint8_t *luma = (uint8_t *)malloc(luma_size);
    check(luma != NULL, "a frame", NULL);
    for (;;) {
        struct v4l2_buffer buffer = capture_buffer(0);
        ask(device, VIDIOC_DQBUF, &buffer, "the camera went away");
        int whole = buffer.bytesused >= luma_size && !(buffer.flags & V4L2_BUF_FLAG_ERROR);
        int64_t taken = (int64_t)buffer.timestamp.tv_sec * 1000000 + buffer.timestamp.tv_usec;
        if (whole) memcpy(luma, mapped[buffer.index], luma_size);
        ask(device, VIDIOC_QBUF, &buffer, "the camera went away");
        if (whole) track(luma, (int)format.fmt.pix.bytesperline, taken);
    }
}

int main(int argc, char **argv) {
    if (argc < 7 || argc > 8 || (strcmp(argv[4], "nv12") != 0 && strcmp(argv[4], "yuyv") != 0)) {
        fprintf(stderr, "usage: %s MODEL DETECTOR DEVICE|FILE|- nv12|yuyv WIDTH HEIGHT [ROTATION]\n", argv[0]);
        return 2;
    }
    yuyv = argv[4][0] == 'y', width = atoi(argv[5]), height = atoi(argv[6]);
    check(width > 0 && height > 0 && width <= EA_MAX_IMAGE_SIDE && height <= EA_MAX_IMAGE_SIDE, "the size", "is out of range");

    ea_model model, detector;
    ea_settings settings;
    open_model(&model, argv[1]);
    open_model(&detector, argv[2]);
    ea_default_settings(&settings);
    settings.most_faces = MOST_FACES, settings.rotation = argc > 7 ? (uint32_t)atoi(argv[7]) : 0;
    uint32_t size = ea_tracker_size(&model, &detector, &settings);
    ea_status status = ea_tracker_start(tracker = malloc(size), size, &model, &detector, &settings);
    check(status == EA_OK, "the tracker", ea_status_message(status));

    struct stat about;
    if (strcmp(argv[3], "-") == 0) {
        read_pipe(stdin);
    } else if (stat(argv[3], &about) == 0 && S_ISCHR(about.st_mode)) {
        int device = open(argv[3], O_RDWR);
        check(device >= 0, argv[3], NULL);
        read_camera(device);
    } else {
        FILE *stream = fopen(argv[3], "rb");
        check(stream != NULL, argv[3], NULL);
        read_pipe(stream);
    }
    return 0;
}
