/* Linked over ioctl and mmap, it stands in for a V4L2 driver. Its YUYV frames come from standard input, its rows are
 * padded, and it goes away when they end. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <linux/videodev2.h>

enum { WIDTH = 640, HEIGHT = 480, STRIDE = 2 * WIDTH + 64, BUFFERS = 2 };

static unsigned char buffers[BUFFERS][STRIDE * HEIGHT];
static int queued[BUFFERS], streaming, frame;

void *__real_mmap(void *, size_t, int, int, int, off_t);

void *__wrap_mmap(void *at, size_t size, int access, int flags, int file, off_t offset) {
    return flags & MAP_SHARED ? buffers[offset / 4096] : __real_mmap(at, size, access, flags, file, offset);
}

int __wrap_ioctl(int file, unsigned long request, void *about) {
    struct v4l2_pix_format *format = &((struct v4l2_format *)about)->fmt.pix;
    struct v4l2_buffer *buffer = about;
    errno = ENODEV;
    if (request == VIDIOC_S_FMT) {
        format->width = WIDTH, format->height = HEIGHT, format->bytesperline = STRIDE, format->pixelformat = V4L2_PIX_FMT_YUYV;
    } else if (request == VIDIOC_REQBUFS) {
        ((struct v4l2_requestbuffers *)about)->count = BUFFERS;
    } else if (request == VIDIOC_QUERYBUF) {
        buffer->length = sizeof buffers[0], buffer->m.offset = 4096 * buffer->index;
    } else if (request == VIDIOC_QBUF) {
        return queued[buffer->index]++ ? -1 : 0;
    } else if (request == VIDIOC_STREAMON) {
        streaming = 1;
    } else {
        buffer->index = frame++ % BUFFERS, buffer->bytesused = sizeof buffers[0];
        buffer->timestamp.tv_sec = 9000000 + frame * 33333 / 1000000, buffer->timestamp.tv_usec = frame * 33333 % 1000000;
        if (request != VIDIOC_DQBUF || file < 0 || !streaming || !queued[buffer->index]--) return -1;
        for (int row = 0; row < HEIGHT; row++)
            if (fread(buffers[buffer->index] + row * STRIDE, 2, WIDTH, stdin) != WIDTH) return -1;
    }
    return 0;
}
