/* ea_tracker_size, for the exported models and one face. Do not edit it: each export writes it again. */
#define TRACKER_BYTES @TRACKER_BYTES@
