/* ea_tracker_size, for the exported models and one face. Each export writes this file again. */
#define TRACKER_BYTES @TRACKER_BYTES@
