// dlib's shape predictor under the runner. It reads the caller's pixels in place, as we do.
#include <dlib/image_processing/shape_predictor.h>

#include <fstream>

#include "runner.h"

template <typename Pixel> struct borrowed {
    const face_header *face;
    const uint8_t *pixels;
};
template <typename Pixel> long num_rows(const borrowed<Pixel> &image) { return image.face->height; }
template <typename Pixel> long num_columns(const borrowed<Pixel> &image) { return image.face->width; }
template <typename Pixel> long width_step(const borrowed<Pixel> &image) { return image.face->width * sizeof(Pixel); }
template <typename Pixel> const void *image_data(const borrowed<Pixel> &image) { return image.pixels; }

namespace dlib {
template <typename Pixel> struct image_traits<borrowed<Pixel>> {
    typedef Pixel pixel_type;
};
}

static dlib::shape_predictor predictor;

const char *subject_open(const char *model_path, uint32_t *landmarks) {
    try {
        std::ifstream file(model_path, std::ios::binary);
        deserialize(predictor, file);
    } catch (const std::exception &) {
        return "dlib cannot read its model";
    }
    *landmarks = predictor.num_parts();
    return *landmarks <= 1024 ? nullptr : "dlib's model has too many points";
}

const char *subject_align(const face_header *face, const uint8_t *pixels, float *points) {
    const dlib::rectangle box(face->box[0], face->box[1], face->box[0] + face->box[2], face->box[1] + face->box[3]);
    const dlib::full_object_detection shape = face->pixel_bytes == 1
                                                  ? predictor(borrowed<unsigned char>{face, pixels}, box)
                                                  : predictor(borrowed<dlib::bgr_pixel>{face, pixels}, box);
    for (unsigned long i = 0; i < shape.num_parts(); i++) {
        points[2 * i] = shape.part(i).x();
        points[2 * i + 1] = shape.part(i).y();
    }
    return nullptr;
}
