/* What the runner measures: our library, or a peer. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int32_t width, height, pixel_bytes, format;
    float box[4];
} face_header;

/* Each returns NULL, or what went wrong. */
const char *subject_open(const char *model_path, uint32_t *landmarks);
const char *subject_align(const face_header *face, const uint8_t *pixels, float *points);

#ifdef __cplusplus
}
#endif
