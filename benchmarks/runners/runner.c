/* runner MODEL FACES ROUNDS [mark]: times one call for each face in each round. See protocol.py.
 * It uses no C library, so that it runs on every target. */
#include "runner.h"

#include "edge_align.h"
#include "system.h"

static const char HEX[] = "0123456789abcdef"; /* Decimals would need a library's 64-bit division. */

static void print_number(const char *label, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    *--first = 0, *--first = '\n';
    do *--first = HEX[number & 15];
    while (number >>= 4);
    *--first = 'x', *--first = '0';
    system_print(label);
    system_print(first);
}

static void print_points(const float *points, uint32_t landmarks) {
    static char text[16 * EA_MAX_LANDMARKS + 2];
    char *next = text;
    for (const uint8_t *byte = (const uint8_t *)points; byte < (const uint8_t *)(points + 2 * landmarks); byte++)
        *next++ = HEX[*byte >> 4], *next++ = HEX[*byte & 15];
    next[0] = '\n', next[1] = 0;
    system_print("points ");
    system_print(text);
}

static const char *run_round(const char *path, int marking, uint32_t landmarks_to_print) {
    static float points[2 * EA_MAX_LANDMARKS];
    static uint8_t *pixels;
    static uint32_t room;
    intptr_t faces = system_open(path);
    if (faces < 0) return "the faces cannot be opened";
    for (face_header face; system_read(faces, &face, sizeof face) == sizeof face;) {
        uint32_t size = (uint32_t)face.width * (uint32_t)face.height * (uint32_t)face.pixel_bytes;
        /* Nothing is freed, so the room at least doubles. */
        if (size > room) pixels = (uint8_t *)system_allocate(room = size > 2 * room ? size : 2 * room);
        if (!pixels || system_read(faces, pixels, size) != size) return "a face is cut short or too large";
        uint64_t start = system_now(marking);
        const char *problem = subject_align(&face, pixels, points);
        print_number("call ", system_now(marking) - start);
        if (problem) return problem;
        if (landmarks_to_print) print_points(points, landmarks_to_print);
    }
    return 0;
}

static const char *measure(char **arguments, int marking) {
    uint32_t landmarks = 0, rounds = 0;
    uint64_t start = system_now(marking);
    const char *problem = subject_open(arguments[0], &landmarks);
    print_number("load ", system_now(marking) - start);
    for (const char *digit = arguments[2]; *digit; digit++) rounds = 10 * rounds + (uint32_t)(*digit - '0');
    for (uint32_t round = 0; round < rounds && !problem; round++)
        problem = run_round(arguments[1], marking, round ? 0 : landmarks);
    uint32_t peak = system_peak_kb();
    if (peak) print_number("peak_kb ", peak);
    return problem;
}

int run(int count, char **arguments) {
    const char *problem = count < 3 ? "usage: runner MODEL FACES ROUNDS [mark]" : measure(arguments, count > 3);
    system_print(problem ? "error " : "done");
    system_print(problem ? problem : "");
    system_print("\n");
    return problem != 0;
}

int run_line(char *line) {
    char *arguments[4];
    int count = 0;
    for (char *next = line; *next; next++) {
        if (*next == ' ') *next = 0;
        else if ((next == line || !next[-1]) && count < 4) arguments[count++] = next;
    }
    return run(count, arguments);
}
