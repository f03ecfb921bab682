/* edge-align: face landmarks for small computers. MIT licence; a model has terms of its own.
 *
 * The library allocates nothing, keeps no global state and needs no other library. You own every
 * buffer. No function blocks, and none keeps a pointer, except that an ea_model, and a tracker
 * started with it, point into the bytes that it was opened from.
 *
 * Threads: any number may use one ea_model, each with a workspace or a tracker of its own.
 * Coordinates: x right, y down, in pixels, with (0, 0) at the centre of the top-left pixel.
 */
#ifndef EDGE_ALIGN_H
#define EDGE_ALIGN_H

#include <stdint.h>

/* On 64-bit ARM the library asks getauxval, if the program has it, which dot products the core runs.
 * Its own reference is weak, and would not bring that function into a static program. */
#if defined(__aarch64__) && defined(__linux__) && __STDC_HOSTED__
__asm__(".globl getauxval");
#endif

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
    EA_UNSUPPORTED = 8,      /* A valid model of a kind that does not run here, such as the teacher. */
    EA_NOT_OPEN = 9,         /* ea_open, or ea_tracker_start, has not succeeded on it. */
    EA_BAD_IMAGE = 10,       /* The width, height, stride or pixel format is out of range. */
    EA_BAD_BOX = 11,         /* The box has a NaN, an infinity or a size out of range. */
    EA_BOX_OFF_IMAGE = 12,   /* No part of the box lies on the image. */
    EA_BUFFER_TOO_SMALL = 13, /* The workspace, or the room for the results. */
    EA_BAD_SETTING = 14,     /* See ea_settings for the ranges. */
    EA_WRONG_KIND = 15       /* A detector, landmark model or eye network in place of another. */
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
    EA_BGRA = 9,
    /* 2 bytes a pixel, little-endian, of any depth up to 16 bits. Each frame's own range is scaled to 8 bits. */
    EA_GREY16 = 10
};

enum {
    EA_MAX_LANDMARKS = 1024,
    EA_MAX_FACES = 64,
    EA_MAX_IMAGE_SIDE = 16384,
    EA_MAX_BOX_SIDE = 16384,
    EA_MAX_WORKSPACE = 32768,          /* Bytes enough for any model of trees alone. */
    EA_MAX_NETWORK_WORKSPACE = 1048576 /* And for any network. The bundled ones need far less. */
};

/* An opened landmark model or detector. It may be copied, and needs no closing. */
typedef struct ea_model {
    uint64_t opaque[10];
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

/* Makes ea_measure, and trackers that are started later, run this opened eye network on each eye, or none if `eyes` is
 * null. ea_open has already set the one that the model's file carries, as an exported model's does. A model that does
 * not mark iBUG's 68 points takes none. The bytes of `eyes` must last as the model's do. Ask for sizes afterwards. */
ea_status ea_set_eyes(ea_model *model, const ea_model *eyes);

/* How many points ea_align writes; 0 if `model` is null, not open or a detector. */
uint32_t ea_landmark_count(const ea_model *model);

/* The bytes of workspace that the model's calls need, a multiple of 4; 0 if `model` is null or not open. */
uint32_t ea_workspace_size(const ea_model *model);

/* Finds the landmarks of the face in `box`, reading the image in place.
 *
 * pixels     The first byte of the top row, at any alignment.
 * width,     1 to EA_MAX_IMAGE_SIDE.
 *   height
 * stride     Bytes from one row to the next: at least a row's pixels, and negative for an image
 *            stored bottom-up. |stride| * height must be under 2^31. Padding is never read.
 * box        Left, top, width, height, framed as ea_detect or Viola-Jones frames a face. Its sides
 *            are 1 to EA_MAX_BOX_SIDE. It may hang over the image's edge.
 * workspace  `workspace_size` >= ea_workspace_size(model) bytes, aligned to 4. It needs no
 *            clearing, and holds nothing between calls.
 * points     Room for `capacity` >= ea_landmark_count(model) points of two floats, x then y.
 *
 * Requires: `workspace` and `points` overlap no other argument.
 * Ensures: on EA_OK, `points` holds the landmarks, the same on every target. They may lie outside
 *   the image. On any other status `points` is untouched. ea_measure adds a confidence.
 */
ea_status ea_align(const ea_model *model, const void *pixels, int32_t width, int32_t height, int32_t stride,
                   ea_pixel_format format, const float box[4], void *workspace, uint32_t workspace_size,
                   float *points, uint32_t capacity);

/* Fill it with ea_default_settings, and then change what you need. */
typedef struct ea_settings {
    uint32_t most_faces;  /* That a tracker follows: 1 to EA_MAX_FACES. Default 4. */
    uint32_t interval;    /* Frames that a tracker spreads one search over, if all is changing: 1 to 1000. Default 12. */
    uint32_t rotation;    /* The clockwise rotation that would set the frames upright: 0, 90, 180 or 270.
                           * Coordinates stay those of the frames as given. */
    float smallest_face;  /* In pixels, 16 or more. 0 is an eighth of the shorter side; for ea_detect
                           * at most 60, or a thirtieth of a very large picture's. */
    float strictness;     /* -10 to 10, in logits. Above 0, fewer false faces; below, fewer missed. */
    float smoothing;      /* 0 (none) to 100. Default 1. */
    float region[4];      /* Left, top, width, height: where new faces are sought. All 0 for anywhere. */
    float camera[4];      /* fx, fy, cx, cy in pixels. All 0 gives pose from the line of sight. */
    uint32_t idle_interval; /* As `interval`, for what is not changing: up to 1000000. The default of 0 is 32 intervals,
                             * or 1 at an interval of 1. At `interval` or less, the search never sleeps. */
    uint32_t reserved;
} ea_settings;

ea_status ea_default_settings(ea_settings *settings);

/* Yaw, pitch and the three opennesses are NaN unless the model marks iBUG's 68 points. */
typedef struct ea_face {
    uint32_t id;      /* From 1, and the same while a face is tracked. 0 from ea_measure. */
    float box[4];     /* Left, top, width, height, around the landmarks as ea_detect would frame them. */
    float confidence; /* The chance that the points' mean error is under 10% of the eye distance. */
    float yaw;        /* In degrees, in the upright picture: turned towards its right, */
    float pitch;      /*   looking up, */
    float roll;       /*   and leaning clockwise. */
    float right_eye;  /* Height over width, of the person's own right eye, */
    float left_eye;   /*   left eye, */
    float mouth;      /*   and the opening between the lips. */
    float crop[4];    /* The aligned crop: its centre, and from there to the middle of its right edge. */
    /* The chance that each of the face's points is in view, not occluded or turned away. NaN past the last point,
     * and for a model that has no visibility head. */
    float visibility[68];
    /* The rest is NaN without an eye network, and is never smoothed. Pairs are the person's right and left. */
    float irises[4];  /* Each centre's x and y. NaN for an eye that is shut or occluded. */
    float closure[2]; /* 0 open to 1 shut. NaN for an eye that is occluded, turned away or too small. */
    float gaze_yaw;   /* In degrees, on the axes of yaw */
    float gaze_pitch; /*   and pitch. NaN if neither iris shows. */
} ea_face;

/* ea_align, and then all of `face`. It reads the settings' rotation and camera. Trees take twice as long.
 * With an eye network, the points of each eye in view are its refined ones. */
ea_status ea_measure(const ea_model *model, const void *pixels, int32_t width, int32_t height, int32_t stride,
                     ea_pixel_format format, const float box[4], const ea_settings *settings, void *workspace,
                     uint32_t workspace_size, float *points, uint32_t capacity, ea_face *face);

typedef struct ea_detection {
    float box[4];
    float score; /* 0 to 1; over a half unless the strictness is lowered. */
} ea_detection;

/* Searches the whole picture at once. `found` gets the best `*count` <= `capacity` faces, in no order.
 * The workspace is ea_workspace_size(detector) bytes. */
ea_status ea_detect(const ea_model *detector, const void *pixels, int32_t width, int32_t height, int32_t stride,
                    ea_pixel_format format, const ea_settings *settings, void *workspace, uint32_t workspace_size,
                    ea_detection *found, uint32_t capacity, uint32_t *count);

/* A face aligned as recognition models take it. `crop` is an ea_face's; `side` is a multiple of 16, to 1024.
 * `out` gets side x side pixels: the image's three colours in its own order, or for grey and YUV its luma.
 * The workspace is 2 x side x side bytes. */
ea_status ea_crop_face(const void *pixels, int32_t width, int32_t height, int32_t stride, ea_pixel_format format,
                       const float crop[4], int32_t side, void *workspace, uint32_t workspace_size, uint8_t *out);

/* The bytes that a tracker takes, its workspace included; 0 if ea_tracker_start would refuse these. */
uint32_t ea_tracker_size(const ea_model *model, const ea_model *detector, const ea_settings *settings);

/* Makes a tracker in `size` bytes of yours, aligned to 4, or makes it forget every face. It copies the two
 * ea_models and the settings. Leave its bytes alone, and give it one frame at a time. */
ea_status ea_tracker_start(void *tracker, uint32_t size, const ea_model *model, const ea_model *detector,
                           const ea_settings *settings);

/* Follows the faces into the next frame, and does a share of the search for new ones.
 *
 * microseconds  When the frame was taken, by any clock. One that repeats or goes back counts as one more step.
 * faces         Room for `capacity` >= most_faces. It gets `*count`, in order of id.
 * points        Room for `capacity` x ea_landmark_count(model) points; each face's follow the last's.
 *
 * Ensures: a frame of another size drops the faces so far. On failure nothing changes.
 */
ea_status ea_track(void *tracker, const void *pixels, int32_t width, int32_t height, int32_t stride,
                   ea_pixel_format format, int64_t microseconds, ea_face *faces, float *points, uint32_t capacity,
                   uint32_t *count);

/* The models as linkable bytes, for ea_open. `export --embed` writes them as a library of their own. */
extern const unsigned char ea_model_bytes[], ea_detector_bytes[];
extern const uint32_t ea_model_size, ea_detector_size;

#ifdef __cplusplus
}
#endif

#endif
