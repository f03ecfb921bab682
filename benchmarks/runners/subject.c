/* Our library under the runner, used as a camera app would use it.
 * A detector detects. A landmark model aligns or, if the job has a detector.eam, tracks. */
#include "edge_align.h"
#include "runner.h"
#include "system.h"

enum { MOST_FACES = 4, FRAME_MICROSECONDS = 33333 };

static ea_model model, detector;
static ea_settings settings;
static uint32_t workspace_size, landmark_count;
static void *workspace, *tracker;

const char *subject_open(const char *model_path, uint32_t *landmarks) {
    uint32_t size;
    const void *bytes = system_load(model_path, &size);
    ea_status status = ea_open(&model, bytes, size);
    *landmarks = landmark_count = ea_landmark_count(&model);
    ea_default_settings(&settings);
    if (!status && landmark_count && (bytes = system_load("detector.eam", &size))) {
        status = ea_open(&detector, bytes, size);
        size = ea_tracker_size(&model, &detector, &settings);
        if (!status) status = ea_tracker_start(tracker = system_allocate(size), size, &model, &detector, &settings);
    } else if (!status) {
        workspace = system_allocate(workspace_size = ea_workspace_size(&model));
    }
    return status ? ea_status_message(status) : 0;
}

/* Gives the points of the face with the lowest id, or zeros. */
static ea_status track(const face_header *frame, const uint8_t *pixels, float *points) {
    static float tracked[MOST_FACES * 2 * EA_MAX_LANDMARKS];
    static int64_t now;
    ea_face faces[MOST_FACES];
    uint32_t count = 0;
    ea_status status = ea_track(tracker, pixels, frame->width, frame->height, frame->width * frame->pixel_bytes,
                                frame->format, now += FRAME_MICROSECONDS, faces, tracked, MOST_FACES, &count);
    for (uint32_t i = 0; i < 2 * landmark_count; i++) points[i] = count ? tracked[i] : 0;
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
                          workspace_size, points, EA_MAX_LANDMARKS);
    else
        status = ea_detect(&model, pixels, face->width, face->height, stride, face->format, &settings, workspace,
                           workspace_size, found, 64, &count);
    return status ? ea_status_message(status) : 0;
}
