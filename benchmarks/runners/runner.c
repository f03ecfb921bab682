/* runner MODEL FACES ROUNDS [mark]: times one call for each face in each round. See protocol.py. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "edge_align.h"
#include "runner.h"

static int marking;

static long long now(void) {
    struct timespec time;
    /* Under emulation, the counter notes the instructions so far at this system call. */
    if (marking) return getppid() * 0;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void check(const char *problem) {
    if (!problem) return;
    printf("error %s\n", problem);
    exit(1);
}

static void print_peak_memory(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) printf("peak_kb %ld\n", atol(line + 6));
}

int main(int argc, char **argv) {
    static float points[2 * EA_MAX_LANDMARKS];
    check(argc < 4 ? "usage: runner MODEL FACES ROUNDS [mark]" : NULL);
    marking = argc > 4;
    FILE *faces = fopen(argv[2], "rb");
    check(faces ? NULL : "the faces cannot be opened");

    uint32_t landmarks = 0;
    long long start = now();
    const char *problem = subject_open(argv[1], &landmarks);
    printf("load %lld\n", now() - start);
    check(problem);

    face_header face;
    uint8_t *pixels = NULL;
    size_t room = 0;
    for (int round = 0; round < atoi(argv[3]); round++, rewind(faces)) {
        while (fread(&face, sizeof face, 1, faces) == 1) {
            size_t size = (size_t)face.width * (size_t)face.height * (size_t)face.pixel_bytes;
            if (size > room) pixels = (uint8_t *)realloc(pixels, room = size);
            check(pixels && fread(pixels, 1, size, faces) == size ? NULL : "a face is cut short or too large");
            start = now();
            problem = subject_align(&face, pixels, points);
            printf("call %lld\n", now() - start);
            check(problem);
            if (round > 0 || !landmarks) continue;
            printf("points");
            for (uint32_t i = 0; i < 2 * landmarks; i++) printf(" %.9g", points[i]);
            printf("\n");
        }
    }
    print_peak_memory();
    printf("done\n");
    return 0;
}
