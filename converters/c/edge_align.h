/* edge-align: face landmarks for small computers. MIT licence; a model has terms of its own.
 *
 * The library allocates nothing, keeps no global state and calls no other library. You own every
 * buffer. No function blocks, and none keeps a pointer, except that an ea_model points into the
 * bytes that it was opened from.
 *
 * Threads: any number may call ea_align with one ea_model, each with a workspace of its own.
 * Coordinates: x right, y down, in pixels, with (0, 0) at the centre of the top-left pixel.
 */
#ifndef EDGE_ALIGN_H
#define EDGE_ALIGN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t ea_status;
enum {
    EA_OK = 0,
    EA_BAD_ARGUMENT = 1,     /* A pointer is null. */
    EA_MISALIGNED = 2,       /* A buffer is not aligned to 4 bytes. */
    EA_NOT_A_MODEL = 3,      /* The bytes do not begin as an .eam file does. */
    EA_NEWER_FORMAT = 4,     /* A later release wrote the model. */
    EA_TRUNCATED = 5,        /* There are fewer bytes than the model says it has. */
    EA_BAD_CHECKSUM = 6,     /* The bytes were changed. */
    EA_CORRUPT = 7,          /* A count, index, offset or number in the model is out of range. */
    EA_UNSUPPORTED = 8,      /* A sound model of a kind that does not run here, such as the teacher. */
    EA_NOT_OPEN = 9,         /* ea_open has not succeeded on this ea_model. */
    EA_BAD_IMAGE = 10,       /* The width, height, stride or pixel format is out of range. */
    EA_BAD_BOX = 11,         /* The box has a NaN, an infinity or a size out of range. */
    EA_BOX_OFF_IMAGE = 12,   /* No part of the box lies on the image. */
    EA_BUFFER_TOO_SMALL = 13 /* The workspace, or the room for the points. */
};

/* Only brightness is used. Luma may be full range (0-255) or video range (16-235): the model takes
 * out gain and offset, so there is nothing to set. The two are equally accurate, though rounding
 * moves single points as a grey level of noise does. */
typedef int32_t ea_pixel_format;
enum {
    EA_GREY = 0, /* 1 byte a pixel. */
    EA_NV12 = 1, /* For these three, pass the luma plane and its stride. Chroma is never read. */
    EA_NV21 = 2,
    EA_I420 = 3,
    EA_YUYV = 4, /* 2 bytes a pixel. */
    EA_UYVY = 5,
    EA_RGB = 6, /* 3 bytes a pixel, named in memory order. */
    EA_BGR = 7,
    EA_RGBA = 8, /* 4 bytes a pixel. Alpha is never read. */
    EA_BGRA = 9
};

enum {
    EA_MAX_LANDMARKS = 1024,
    EA_MAX_IMAGE_SIDE = 16384,
    EA_MAX_BOX_SIDE = 16384,
    EA_MAX_WORKSPACE = 32768,          /* Bytes enough for any model of trees. */
    EA_MAX_NETWORK_WORKSPACE = 1048576 /* And for any network. The bundled ones need far less. */
};

/* An opened model. It may be copied, and needs no closing. */
typedef struct ea_model {
    uint64_t opaque[8];
} ea_model;

/* A constant, zero-terminated English phrase for any status, known or not. Never null. */
const char *ea_status_message(ea_status status);

/* Checks the `size` bytes of an .eam file and makes `model` refer to them. Nothing is copied.
 *
 * Requires: `bytes` is aligned to 4 (64 is faster) and stays readable and unchanged while `model` is
 *   in use. It may be read-only, mapped or in flash. `size` may exceed the file's own.
 * Ensures: whatever the bytes hold, neither this call nor a later ea_align reads outside them.
 *   After a failure `model` is not open.
 */
ea_status ea_open(ea_model *model, const void *bytes, uint32_t size);

/* How many points ea_align writes; 0 if `model` is null or not open. */
uint32_t ea_landmark_count(const ea_model *model);

/* The bytes of workspace that ea_align needs, a multiple of 4; 0 if `model` is null or not open. */
uint32_t ea_workspace_size(const ea_model *model);

/* Finds the landmarks of the face in `box`, reading the image in place.
 *
 * pixels     The first byte of the top row, at any alignment.
 * width,     1 to EA_MAX_IMAGE_SIDE.
 *   height
 * stride     Bytes from one row to the next: at least a row's pixels, and negative for an image
 *            stored bottom-up. |stride| * height must be under 2^31. Padding is never read.
 * box        Left, top, width, height, framed as OpenCV's Viola-Jones frames a face. Its sides are
 *            1 to EA_MAX_BOX_SIDE. It may hang over the image's edge.
 * workspace  `workspace_size` >= ea_workspace_size(model) bytes, aligned to 4. It needs no
 *            clearing, and holds nothing between calls.
 * points     Room for `capacity` >= ea_landmark_count(model) points of two floats, x then y.
 *
 * Requires: `workspace` and `points` overlap no other argument.
 * Ensures: on EA_OK, `points` holds the landmarks, the same on every target. They may lie outside
 *   the image. On any other status `points` is untouched. It does not tell whether a face is there.
 */
ea_status ea_align(const ea_model *model, const void *pixels, int32_t width, int32_t height, int32_t stride,
                   ea_pixel_format format, const float box[4], void *workspace, uint32_t workspace_size,
                   float *points, uint32_t capacity);

/* The model as linkable bytes, for ea_open. In libedge_align_model.a, which `export --embed` writes. */
extern const unsigned char ea_model_bytes[];
extern const uint32_t ea_model_size;

#ifdef __cplusplus
}
#endif

#endif
