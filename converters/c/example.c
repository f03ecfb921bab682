/* Reads one raw frame and prints the landmarks of the face in a box.
 *
 *   cc example.c libedge_align.a -o example
 *   ./example model.eam frame.raw nv12 640 480 LEFT TOP WIDTH HEIGHT
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge_align.h"

static const struct {
    const char *name;
    ea_pixel_format format;
    int pixel_bytes;
} formats[] = {{"grey", EA_GREY, 1}, {"nv12", EA_NV12, 1}, {"nv21", EA_NV21, 1}, {"i420", EA_I420, 1},
               {"yuyv", EA_YUYV, 2}, {"uyvy", EA_UYVY, 2}, {"rgb", EA_RGB, 3},   {"bgr", EA_BGR, 3},
               {"rgba", EA_RGBA, 4}, {"bgra", EA_BGRA, 4}, {"grey16", EA_GREY16, 2}};

static void fail(const char *what, const char *why) {
    fprintf(stderr, "error: %s: %s\n", what, why);
    exit(1);
}

static const void *read_file(const char *path, uint32_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0) fail(path, "cannot be opened");
    *size = (uint32_t)ftell(file);
    rewind(file);
    void *bytes = malloc(*size);
    if (!bytes || fread(bytes, *size, 1, file) != 1) fail(path, "is empty or cannot be read");
    fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    static float points[2 * EA_MAX_LANDMARKS];
    if (argc != 10) {
        fprintf(stderr, "usage: %s MODEL FRAME FORMAT WIDTH HEIGHT BOX_LEFT BOX_TOP BOX_WIDTH BOX_HEIGHT\n", argv[0]);
        return 2;
    }

    ea_model model;
    uint32_t model_size, frame_size;
    const void *model_bytes = read_file(argv[1], &model_size);
    ea_status status = ea_open(&model, model_bytes, model_size);
    if (status != EA_OK) fail(argv[1], ea_status_message(status));

    uint32_t workspace_size = ea_workspace_size(&model);
    void *workspace = malloc(workspace_size);
    if (!workspace) fail("the workspace", "there is no memory for it");

    size_t kind = 0;
    while (strcmp(formats[kind].name, argv[3]) != 0)
        if (++kind == sizeof formats / sizeof *formats) fail(argv[3], "is not a pixel format");
    const void *frame = read_file(argv[2], &frame_size);
    int width = atoi(argv[4]), height = atoi(argv[5]);
    if (width < 1 || height < 1 || (uint64_t)width * height * formats[kind].pixel_bytes > frame_size)
        fail(argv[2], "does not hold a frame of that size");

    float box[4];
    for (int i = 0; i < 4; i++) box[i] = strtof(argv[6 + i], NULL);
    status = ea_align(&model, frame, width, height, width * formats[kind].pixel_bytes, formats[kind].format, box,
                      workspace, workspace_size, points, EA_MAX_LANDMARKS);
    if (status != EA_OK) fail(argv[2], ea_status_message(status));

    for (uint32_t i = 0; i < ea_landmark_count(&model); i++) printf("%.3f %.3f\n", points[2 * i], points[2 * i + 1]);
    return 0;
}
