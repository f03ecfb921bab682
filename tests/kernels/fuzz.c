/* fuzz MODEL SEED CASES HEAD_WORDS DETECTOR: damages a model, repairs its checksum, opens it and runs what opens.
 * Every buffer touches a guard page, at its end in even cases and its start in odd ones. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "edge_align.h"

static uint64_t state;
static int guard_start, trees;
static struct { void *start; size_t size; } mappings[16];
static int mapped;
static ea_model detector;
static const uint32_t tracking_odds = 60;

static uint32_t pick(uint32_t limit) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(((state >> 32) * limit) >> 32);
}

static void *guarded(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page, moat = 16 << 20;
    char *start = mmap(NULL, room + 2 * moat, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || (room && mprotect(start + moat, room, PROT_READ | PROT_WRITE))) abort();
    mappings[mapped].start = start, mappings[mapped++].size = room + 2 * moat;
    return memset(start + moat + (guard_start ? 0 : room - size), (int)pick(256), size);
}

static uint32_t adler32(const uint8_t *bytes, size_t size) {
    uint64_t low = 1, high = 0;
    for (size_t i = 0; i < size; i++) high += low += bytes[i];
    return (uint32_t)(high % 65521 << 16 | low % 65521);
}

static uint32_t hostile(uint32_t old) {
    const uint32_t values[] = {0, 1, old + 1, old - 1, old + 4, old + 8, old + 16, old + 64, old - 64, old * 2, old / 2,
                               old ^ 1u << pick(32), pick(64), pick(512) * 64, pick(0xffffffff), 0xffffffff, 0xffffffc0,
                               0x80000000, 0x7fffffc0, 0x7fc00000, 0x7f800000, 0x461c4000, 0xc61c4000};
    return values[pick(sizeof values / sizeof *values)];
}

static int run(const ea_model *model) {
    static const int pixel_bytes[] = {1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 2};
    static const float odd[] = {0, -1, 1e30f, -1e30f, 16384, -16000, 1.0f / 0.0f, 0.0f / 0.0f};
    int format = (int)pick(11), width = 1 + (int)pick(90), height = 1 + (int)pick(90);
    int row = width * pixel_bytes[format], stride = row + (int)pick(3), upside_down = (int)pick(2);
    uint8_t *pixels = guarded((size_t)stride * (height - 1) + row);
    for (int i = 0; i < stride * (height - 1) + row; i++) pixels[i] = (uint8_t)pick(256);
    float *box = guarded(4 * sizeof *box);
    for (int i = 0; i < 4; i++) box[i] = pick(12) ? (float)pick(60) - (i < 2 ? 25 : -1) : odd[pick(8)];
    uint32_t size = ea_workspace_size(model), landmarks = ea_landmark_count(model);
    if (size > (trees ? EA_MAX_WORKSPACE : EA_MAX_NETWORK_WORKSPACE) || landmarks > EA_MAX_LANDMARKS) abort();
    uint8_t *first = pixels + (upside_down ? stride * (height - 1) : 0);
    stride = upside_down ? -stride : stride;
    ea_settings settings;
    ea_default_settings(&settings);
    settings.rotation = 90 * pick(4), settings.most_faces = 1 + pick(2), settings.interval = 1 + pick(2);
    settings.idle_interval = 3 * pick(2);
    settings.strictness = pick(2) ? -10 : 0, settings.smallest_face = pick(2) ? 40 : 0;
    for (int i = 0; i < 4 && !pick(3); i++) settings.region[i] = settings.camera[i] = box[i];
    uint32_t count;
    if (size && !landmarks)
        return ea_detect(model, first, width, height, stride, format, &settings, guarded(size), size,
                         guarded(2 * sizeof(ea_detection)), 2, &count);
    uint32_t room = ea_tracker_size(model, &detector, &settings), most = settings.most_faces;
    if (room && !pick(tracking_odds)) {
        void *tracker = guarded(room), *faces = guarded(most * sizeof(ea_face)), *points = guarded(most * 8 * landmarks);
        if (ea_tracker_start(tracker, room, model, &detector, &settings)) abort();
        for (int frame = 0; frame < 4; frame++) {
            int64_t now = (int64_t)(state << pick(64));
            if (ea_track(tracker, first, width, height, stride, format, now, faces, points, most, &count)) abort();
        }
        return EA_OK;
    }
    if (!pick(9)) ea_crop_face(first, width, height, stride, format, box, 16, guarded(512), 512, guarded(format < 6 || format > 9 ? 256 : 768));
    if (pick(2))
        return ea_align(model, first, width, height, stride, format, box, guarded(size), size, guarded(8 * landmarks), landmarks);
    return ea_measure(model, first, width, height, stride, format, box, &settings, guarded(size), size,
                      guarded(8 * landmarks), landmarks, guarded(sizeof(ea_face)));
}

int main(int argc, char **argv) {
    static uint32_t sound[1 << 16], words[1 << 16], detector_words[1 << 16];
    if (ea_open(&detector, detector_words, (uint32_t)fread(detector_words, 1, sizeof detector_words, fopen(argv[5], "rb"))))
        abort();
    uint32_t sound_size = (uint32_t)fread(sound, 1, sizeof sound, fopen(argv[1], "rb"));
    int counts[16] = {0}, aligned = 0;
    state = (uint64_t)atoi(argv[2]);
    for (int test = 0; test < atoi(argv[3]); test++, guard_start = test & 1) {
        uint32_t size = sound_size, head = sound[pick(4) ? 9 : 13] / 4; /* The file has two sections. */
        memcpy(words, sound, size);
        for (int edits = 1 + (int)pick(3); edits--;) {
            uint32_t kind = pick(8), at = kind < 1 ? pick(16) : kind < 6 ? head + pick((uint32_t)atoi(argv[4])) : pick(size / 4);
            if (at < size / 4) words[at] = hostile(words[at]);
        }
        if (!pick(8)) {
            size = pick(size / 4) * 4;
            if (pick(2)) words[4] = size, words[10] = size - sound[9];
        }
        /* The first section may be a file of its own, with a checksum of its own. */
        uint32_t *inner = words + sound[9] / 4;
        if (inner[0] == sound[0] && inner[4] >= 16 && inner[4] <= sound[10]) inner[3] = adler32((uint8_t *)inner + 16, inner[4] - 16);
        if (words[4] >= 16 && words[4] <= size) words[3] = adler32((uint8_t *)words + 16, words[4] - 16);

        trees = words[5] == 1;
        ea_model *model = guarded(sizeof *model);
        void *bytes = memcpy(guarded(size), words, size);
        mprotect((char *)mappings[1].start + (16 << 20), mappings[1].size - (32 << 20), PROT_READ);
        ea_status status = ea_open(model, bytes, size);
        counts[status]++;
        if (status != EA_OK && run(model) == EA_OK) abort();
        if (status == EA_OK) aligned += run(model) == EA_OK;
        while (mapped) mapped--, munmap(mappings[mapped].start, mappings[mapped].size);
    }
    printf("%d %d %d\n", counts[EA_OK], counts[EA_CORRUPT], aligned);
    return argc != 6;
}
