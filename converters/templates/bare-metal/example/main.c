/* Tracks one face with the models in flash. The host's frames.raw, of 320 x 240 grey frames, stands in for a camera. */
#include "board.h"
#include "edge_align.h"
#include "tracker_size.h"

enum { WIDTH = 320, HEIGHT = 240, FRAME_MICROSECONDS = 33333 };

static uint8_t frame[WIDTH * HEIGHT];
static uint32_t tracker[TRACKER_BYTES / 4];
static float points[2 * 68];

static void print(const char *label, int32_t number) {
    char digits[12], *first = digits + sizeof digits;
    uint32_t rest = number < 0 ? -(uint32_t)number : (uint32_t)number;
    *--first = 0;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--first = '-';
    host_print(label);
    host_print(first);
}

static void check(const char *problem) {
    if (!problem) return;
    host_print("error: ");
    host_print(problem);
    host_print("\n");
    host_exit(1);
}

static void check_status(ea_status status) { check(status == EA_OK ? 0 : ea_status_message(status)); }

int main(void) {
    static ea_model model, detector;
    static ea_settings settings;
    static ea_face face;
    check_status(ea_open(&model, ea_model_bytes, ea_model_size));
    check_status(ea_open(&detector, ea_detector_bytes, ea_detector_size));
    check(2 * ea_landmark_count(&model) > sizeof points / sizeof *points ? "there is no room for the points" : 0);
    ea_default_settings(&settings);
    settings.most_faces = 1;
    check_status(ea_tracker_start(tracker, sizeof tracker, &model, &detector, &settings));

    int camera = host_open("frames.raw");
    check(camera < 0 ? "frames.raw cannot be opened" : 0);
    for (int32_t number = 0; host_read(camera, frame, sizeof frame) == sizeof frame; number++) {
        uint32_t count;
        int64_t now = (int64_t)number * FRAME_MICROSECONDS;
        check_status(ea_track(tracker, frame, WIDTH, HEIGHT, WIDTH, EA_GREY, now, &face, points, 1, &count));
        if (!count) continue;
        print("frame ", number);
        print(" id ", (int32_t)face.id);
        print(" left ", (int32_t)face.box[0]);
        print(" top ", (int32_t)face.box[1]);
        print(" size ", (int32_t)face.box[2]);
        print(" yaw ", (int32_t)face.yaw);
        host_print("\n");
    }
    return 0;
}
