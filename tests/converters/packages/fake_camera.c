/* Linked over ioctl and mmap, it stands in for a V4L2 driver that has one format, FOURCC, of PIXEL_BYTES a pixel. Its
 * frames come from standard input, its rows are padded, and it goes away when they end. With PLANAR it has only the
 * multi-planar API, insists on more buffers than are asked for, and now and then loses one to an EIO. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <linux/videodev2.h>

enum { WIDTH = 640, HEIGHT = 480, STRIDE = PIXEL_BYTES * WIDTH + 64, BUFFERS = PLANAR ? 7 : 2, OFFSET = PLANAR ? 128 : 0 };
enum { TYPE = PLANAR ? V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE : V4L2_BUF_TYPE_VIDEO_CAPTURE, SIZE = OFFSET + STRIDE * HEIGHT };

static unsigned char buffers[BUFFERS][SIZE];
static int queued[BUFFERS], streaming, frame, calls;

void *__real_mmap(void *, size_t, int, int, int, off_t);

void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
    return flags & MAP_SHARED ? buffers[offset / 4096] : __real_mmap(at, size, access, flags, file, offset);
}

static int fail(int why) { return errno = why, -1; }

static void describe(struct v4l2_buffer *buffer) {
    struct v4l2_plane plane = {.bytesused = SIZE - 64, .length = SIZE, .m.mem_offset = 4096 * buffer->index, .data_offset = OFFSET};
    if (PLANAR) buffer->m.planes[0] = plane, buffer->length = 2;
    else buffer->length = buffer->bytesused = SIZE, buffer->m.offset = plane.m.mem_offset;
}

static int dequeue(struct v4l2_buffer *buffer) {
    buffer->index = frame % BUFFERS;
    if (!streaming || !queued[buffer->index]--) return fail(EINVAL);
    if (PLANAR && ++calls % 8 == 0) return fail(EIO);
    frame++;
    buffer->timestamp.tv_sec = 9000000 + frame * 33333 / 1000000, buffer->timestamp.tv_usec = frame * 33333 % 1000000;
    for (int row = 0; row < HEIGHT; row++)
        if (fread(buffers[buffer->index] + OFFSET + row * STRIDE, PIXEL_BYTES, WIDTH, stdin) != WIDTH) return fail(ENODEV);
    return describe(buffer), 0;
}

int __wrap_ioctl(int file, unsigned long request, void *about) {
    struct v4l2_format *format = about;
    struct v4l2_buffer *buffer = about;
    if (file < 0) return fail(EBADF);
    if (request == VIDIOC_QUERYCAP) {
        ((struct v4l2_capability *)about)->capabilities = V4L2_CAP_DEVICE_CAPS | V4L2_CAP_VIDEO_CAPTURE;
        ((struct v4l2_capability *)about)->device_caps = PLANAR ? V4L2_CAP_VIDEO_CAPTURE_MPLANE : V4L2_CAP_VIDEO_CAPTURE;
    } else if (request == VIDIOC_S_FMT) {
        if (format->type != TYPE) return fail(EINVAL);
        if (PLANAR)
            format->fmt.pix_mp = (struct v4l2_pix_format_mplane){
                .width = WIDTH, .height = HEIGHT, .pixelformat = FOURCC, .plane_fmt[0].bytesperline = STRIDE};
        else
            format->fmt.pix = (struct v4l2_pix_format){
                .width = WIDTH, .height = HEIGHT, .pixelformat = FOURCC, .bytesperline = STRIDE};
    } else if (request == VIDIOC_REQBUFS) {
        ((struct v4l2_requestbuffers *)about)->count = BUFFERS;
    } else if (request == VIDIOC_STREAMON) {
        streaming = 1;
    } else if (request == VIDIOC_STREAMOFF) {
        streaming = 0, memset(queued, 0, sizeof queued);
    } else if (buffer->type != TYPE || (PLANAR && buffer->length < 2)) {
        return fail(EINVAL);
    } else if (request == VIDIOC_QUERYBUF) {
        describe(buffer);
    } else if (request == VIDIOC_QBUF) {
        return queued[buffer->index]++ ? fail(EINVAL) : 0;
    } else {
        return dequeue(buffer);
    }
    return 0;
}
