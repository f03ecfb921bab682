/* Tracks the faces in raw frames from a V4L2 camera or a pipe, and prints a line for each face.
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

enum { BUFFERS = 4, MOST_FACES = 4, MOST_FAILURES = 100, PIPE_MICROSECONDS = 33333 };

static const struct format {
    const char *name;
    ea_pixel_format pixels;
    int pixel_bytes, has_chroma_planes;
    uint32_t fourcc, split_fourcc; /* The second is the same format with a buffer for each plane. */
} formats[] = {
    {"grey", EA_GREY, 1, 0, V4L2_PIX_FMT_GREY, 0},
    {"y10", EA_GREY16, 2, 0, V4L2_PIX_FMT_Y10, 0},
    {"y12", EA_GREY16, 2, 0, V4L2_PIX_FMT_Y12, 0},
    {"y14", EA_GREY16, 2, 0, v4l2_fourcc('Y', '1', '4', ' '), 0},
    {"y16", EA_GREY16, 2, 0, V4L2_PIX_FMT_Y16, 0},
    {"nv12", EA_NV12, 1, 1, V4L2_PIX_FMT_NV12, V4L2_PIX_FMT_NV12M},
    {"nv21", EA_NV21, 1, 1, V4L2_PIX_FMT_NV21, V4L2_PIX_FMT_NV21M},
    {"i420", EA_I420, 1, 1, V4L2_PIX_FMT_YUV420, V4L2_PIX_FMT_YUV420M},
    {"yuyv", EA_YUYV, 2, 0, V4L2_PIX_FMT_YUYV, 0},
    {"uyvy", EA_UYVY, 2, 0, V4L2_PIX_FMT_UYVY, 0},
};

static const struct format *format;
static void *tracker;
static int width, height;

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
    ea_status status = ea_track(tracker, pixels, width, height, stride, format->pixels, microseconds, faces, points,
                                MOST_FACES, &count);
    check(status == EA_OK, "a frame", ea_status_message(status));
    for (const ea_face *face = faces; face < faces + count; face++)
        printf("frame %ld id %u confidence %.2f box %.1f %.1f %.1f %.1f yaw %.1f pitch %.1f roll %.1f"
               " closure %.2f %.2f\n", frame, (unsigned)face->id, face->confidence, face->box[0], face->box[1],
               face->box[2], face->box[3], face->yaw, face->pitch, face->roll, face->closure[0], face->closure[1]);
    fflush(stdout);
    frame++;
}

static void read_pipe(FILE *stream) {
    size_t chroma = format->has_chroma_planes ? 2 * (size_t)((width + 1) / 2) * (size_t)((height + 1) / 2) : 0;
    size_t size = (size_t)width * (size_t)height * (size_t)format->pixel_bytes + chroma, got;
    uint8_t *frame = (uint8_t *)malloc(size);
    check(frame != NULL, "a frame", NULL);
    for (int64_t now = 0; (got = fread(frame, 1, size, stream)) == size; now += PIPE_MICROSECONDS)
        track(frame, width * format->pixel_bytes, now);
    check(got == 0, "the last frame", "is cut short; check the format and the size");
}

static int device, planar; /* Rockchip's drivers and the i.MX 8M Plus's have only the multi-planar API. */
static uint32_t buffer_type;

static int try_to(unsigned long request, void *about) {
    int result;
    do result = ioctl(device, request, about);
    while (result < 0 && errno == EINTR);
    return result == 0;
}

static void ask(unsigned long request, void *about, const char *what) { check(try_to(request, about), what, NULL); }

/* Sets the format, at the nearest size that the camera has, and returns the luma's stride or else 0. */
static int set_format(uint32_t fourcc) {
    struct v4l2_format chosen;
    memset(&chosen, 0, sizeof chosen);
    chosen.type = buffer_type;
    struct v4l2_pix_format *common = &chosen.fmt.pix; /* The multi-planar form begins with the same fields. */
    common->width = (uint32_t)width, common->height = (uint32_t)height, common->pixelformat = fourcc;
    int accepted = try_to(VIDIOC_S_FMT, &chosen);
    check(accepted || errno == EINVAL, "setting the camera's format", NULL);
    if (!accepted || common->pixelformat != fourcc) return 0;
    width = (int)common->width, height = (int)common->height;
    int stride = (int)(planar ? chosen.fmt.pix_mp.plane_fmt[0].bytesperline : common->bytesperline);
    return stride ? stride : width * format->pixel_bytes;
}

/* Asks about a buffer, and returns its first plane, which holds the luma, in the same form for both APIs. */
static int try_buffer(unsigned long request, struct v4l2_buffer *buffer, uint32_t index, struct v4l2_plane *luma) {
    static struct v4l2_plane planes[VIDEO_MAX_PLANES];
    memset(planes, 0, sizeof planes);
    memset(buffer, 0, sizeof *buffer);
    buffer->type = buffer_type, buffer->memory = V4L2_MEMORY_MMAP, buffer->index = index;
    if (planar) buffer->m.planes = planes, buffer->length = VIDEO_MAX_PLANES;
    int done = try_to(request, buffer);
    *luma = planes[0];
    if (!planar) luma->length = buffer->length, luma->bytesused = buffer->bytesused, luma->m.mem_offset = buffer->m.offset;
    return done;
}

static int start_streaming(uint32_t buffers) {
    struct v4l2_buffer buffer;
    struct v4l2_plane plane;
    for (uint32_t index = 0; index < buffers; index++)
        check(try_buffer(VIDIOC_QBUF, &buffer, index, &plane), "queueing a buffer", NULL);
    return try_to(VIDIOC_STREAMON, &buffer_type);
}

static void read_camera(void) {
    struct v4l2_capability about;
    ask(VIDIOC_QUERYCAP, &about, "asking what the camera is");
    uint32_t abilities = about.capabilities & V4L2_CAP_DEVICE_CAPS ? about.device_caps : about.capabilities;
    check(abilities & (V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_VIDEO_CAPTURE_MPLANE), "the device", "does not capture video");
    planar = !(abilities & V4L2_CAP_VIDEO_CAPTURE);
    buffer_type = planar ? V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE : V4L2_BUF_TYPE_VIDEO_CAPTURE;
    int stride = set_format(format->fourcc);
    if (!stride && planar && format->split_fourcc) stride = set_format(format->split_fourcc);
    check(stride, "the camera", "does not give that format");
    /* The last row may lack its padding. */
    size_t luma_size = (size_t)stride * (size_t)(height - 1) + (size_t)(width * format->pixel_bytes);

    struct v4l2_requestbuffers request;
    memset(&request, 0, sizeof request);
    request.type = buffer_type, request.memory = V4L2_MEMORY_MMAP, request.count = BUFFERS;
    ask(VIDIOC_REQBUFS, &request, "asking for buffers"); /* The driver may raise or lower the count. */
    uint8_t **mapped = (uint8_t **)calloc(request.count, sizeof *mapped);
    /* Capture buffers are often uncached, and tracking makes scattered reads. One straight copy is far cheaper. */
    uint8_t *luma = (uint8_t *)malloc(luma_size);
    check(mapped && luma, "a frame", NULL);
    struct v4l2_buffer buffer;
    struct v4l2_plane plane;
    for (uint32_t index = 0; index < request.count; index++) {
        check(try_buffer(VIDIOC_QUERYBUF, &buffer, index, &plane), "finding a buffer", NULL);
        mapped[index] = (uint8_t *)mmap(NULL, plane.length, PROT_READ, MAP_SHARED, device, plane.m.mem_offset);
        check(mapped[index] != MAP_FAILED, "mapping a buffer", NULL);
        check(plane.length >= luma_size, "a buffer", "is smaller than a frame");
    }
    check(start_streaming(request.count), "starting the camera", NULL);

    for (int failures = 0;; failures++) {
        check(failures < MOST_FAILURES, "the camera", "has stopped giving whole frames");
        if (!try_buffer(VIDIOC_DQBUF, &buffer, 0, &plane)) {
            /* EIO is a passing loss of signal. It may have cost a buffer, and only a restart gets them all back. */
            check(errno == EIO || (errno == EINVAL && failures), "the camera went away", NULL);
            usleep(100000);
            ask(VIDIOC_STREAMOFF, &buffer_type, "stopping the camera");
            start_streaming(request.count); /* If it fails, so does the next dequeue, with EINVAL. */
            continue;
        }
        int whole = plane.bytesused >= plane.data_offset + luma_size && !(buffer.flags & V4L2_BUF_FLAG_ERROR);
        int64_t taken = (int64_t)buffer.timestamp.tv_sec * 1000000 + buffer.timestamp.tv_usec;
        if (whole) memcpy(luma, mapped[buffer.index] + plane.data_offset, luma_size);
        check(try_buffer(VIDIOC_QBUF, &buffer, buffer.index, &plane), "the camera went away", NULL);
        if (whole) track(luma, stride, taken), failures = -1;
    }
}

int main(int argc, char **argv) {
    for (size_t index = 0; argc >= 7 && index < sizeof formats / sizeof *formats; index++)
        if (strcmp(argv[4], formats[index].name) == 0) format = formats + index;
    if (!format || argc > 8) {
        fprintf(stderr, "usage: %s MODEL DETECTOR DEVICE|FILE|- FORMAT WIDTH HEIGHT [ROTATION]\nformats:", argv[0]);
        for (size_t index = 0; index < sizeof formats / sizeof *formats; index++) fprintf(stderr, " %s", formats[index].name);
        fprintf(stderr, "\n");
        return 2;
    }
    width = atoi(argv[5]), height = atoi(argv[6]);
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
        device = open(argv[3], O_RDWR);
        check(device >= 0, argv[3], NULL);
        read_camera();
    } else {
        FILE *stream = fopen(argv[3], "rb");
        check(stream != NULL, argv[3], NULL);
        read_pipe(stream);
    }
    return 0;
}
