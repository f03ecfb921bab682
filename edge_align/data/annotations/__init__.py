"""Other tools' label files: COCO keypoints, CVAT XML, labelme, imglab XML and WFLW's list."""
