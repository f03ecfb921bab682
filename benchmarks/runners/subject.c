/* Our library under the runner, used as a camera app would use it. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "edge_align.h"
#include "runner.h"

static ea_model model;
static uint32_t workspace[EA_MAX_NETWORK_WORKSPACE / 4];

const char *subject_open(const char *model_path, uint32_t *landmarks) {
    int file = open(model_path, O_RDONLY);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    const void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) return "the model cannot be mapped";
    ea_status status = ea_open(&model, bytes, (uint32_t)size);
    *landmarks = ea_landmark_count(&model);
    return status ? ea_status_message(status) : NULL;
}

const char *subject_align(const face_header *face, const uint8_t *pixels, float *points) {
    ea_status status = ea_align(&model, pixels, face->width, face->height, face->width * face->pixel_bytes,
                                face->format, face->box, workspace, sizeof workspace, points, EA_MAX_LANDMARKS);
    return status ? ea_status_message(status) : NULL;
}
