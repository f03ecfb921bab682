#include "edge_align.h"

/* Swift cannot see an array of unknown size. */
static inline const void *ea_embedded_model(void) { return ea_model_bytes; }
static inline const void *ea_embedded_detector(void) { return ea_detector_bytes; }
