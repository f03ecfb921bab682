"""Pictures, boxes, points and data sets on disk."""

import cv2

# We report an unreadable picture or video ourselves, by name.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
