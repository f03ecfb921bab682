/* Our library under the runner, used as a camera app would use it.
 * A detector detects. A landmark model aligns or, if the job has a detector.eam, tracks. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "edge_align.h"
#include "runner.h"

enum { MOST_FACES = 4, FRAME_MICROSECONDS = 33333 };

static ea_model model, detector;
static ea_settings settings;
static uint32_t workspace[EA_MAX_NETWORK_WORKSPACE / 4], landmark_count;
static void *tracker;

static ea_status open_file(ea_model *opened, const char *path) {
    int file = open(path, O_RDONLY);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    const void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    return ea_open(opened, bytes == MAP_FAILED ? NULL : bytes, (uint32_t)size);
}

const char *subject_open(const char *model_path, uint32_t *landmarks) {
    ea_status status = open_file(&model, model_path);
    *landmarks = landmark_count = ea_landmark_count(&model);
    ea_default_settings(&settings);
    if (!status && landmark_count && access("detector.eam", R_OK) == 0) {
        status = open_file(&detector, "detector.eam");
        uint32_t size = ea_tracker_size(&model, &detector, &settings);
        if (!status) status = ea_tracker_start(tracker = malloc(size), size, &model, &detector, &settings);
    }
    return status ? ea_status_message(status) : NULL;
}

/* Gives the points of the face with the lowest id, or zeros. */
static ea_status track(const face_header *frame, const uint8_t *pixels, float *points) {
    static float tracked[MOST_FACES * 2 * EA_MAX_LANDMARKS];
    static int64_t now;
    ea_face faces[MOST_FACES];
    uint32_t count = 0, first = 0;
    ea_status status = ea_track(tracker, pixels, frame->width, frame->height, frame->width * frame->pixel_bytes,
                                frame->format, now += FRAME_MICROSECONDS, faces, tracked, MOST_FACES, &count);
    for (uint32_t i = 1; i < count; i++) first = faces[i].id < faces[first].id ? i : first;
    if (count) memcpy(points, tracked + first * 2 * landmark_count, 8 * landmark_count);
    else memset(points, 0, 8 * landmark_count);
    return status;
}

const char *subject_align(const face_header *face, const uint8_t *pixels, float *points) {
    int32_t stride = face->width * face->pixel_bytes;
    ea_detection found[64];
    uint32_t count;
    ea_status status;
    if (tracker)
        status = track(face, pixels, points);
    else if (landmark_count)
        status = ea_align(&model, pixels, face->width, face->height, stride, face->format, face->box, workspace,
                          sizeof workspace, points, EA_MAX_LANDMARKS);
    else
        status = ea_detect(&model, pixels, face->width, face->height, stride, face->format, &settings, workspace,
                           sizeof workspace, found, 64, &count);
    return status ? ea_status_message(status) : NULL;
}
