/* FaceTracker's native methods. Each passes direct ByteBuffers, which Java owns and has checked, to the library. */
#include "edge_align.h"

/* JNI's function table, by the indices that its specification fixes, so that no NDK or JDK header is needed. */
typedef void *const *const *JNIEnv;
typedef void *jobject;
enum { NEW_STRING_UTF = 167, GET_DIRECT_BUFFER_ADDRESS = 230 };

#define NATIVE(name, ...) Java_org_edgealign_FaceTracker_##name(JNIEnv env, jobject owner, __VA_ARGS__)
#define AT(buffer) ((void *(*)(JNIEnv, jobject))(*env)[GET_DIRECT_BUFFER_ADDRESS])(env, buffer)

jobject NATIVE(message, int32_t status) {
    return ((jobject(*)(JNIEnv, const char *))(*env)[NEW_STRING_UTF])(env, ea_status_message(status));
}

int32_t NATIVE(open, jobject model, jobject bytes, int32_t size) { return ea_open(AT(model), AT(bytes), size); }

int32_t NATIVE(landmarkCount, jobject model) { return ea_landmark_count(AT(model)); }

int32_t NATIVE(defaultSettings, jobject settings) { return ea_default_settings(AT(settings)); }

int32_t NATIVE(trackerSize, jobject model, jobject detector, jobject settings) {
    return ea_tracker_size(AT(model), AT(detector), AT(settings));
}

int32_t NATIVE(start, jobject tracker, int32_t size, jobject model, jobject detector, jobject settings) {
    return ea_tracker_start(AT(tracker), size, AT(model), AT(detector), AT(settings));
}

int32_t NATIVE(track, jobject tracker, jobject luma, int32_t width, int32_t height, int32_t stride, int64_t microseconds,
               jobject faces, jobject points, int32_t capacity, jobject count) {
    return ea_track(AT(tracker), AT(luma), width, height, stride, EA_GREY, microseconds, AT(faces), AT(points), capacity,
                    AT(count));
}
