"""Data sets with boxes, in the YOLO, VOC and COCO formats, as labelling tools export them."""
