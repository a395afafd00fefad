"""Defaults that the command line and the Python API share."""

from boxtrail.limits import MAX_BOXES_IN_FRAME

MODEL = "yolov8n"
IMGSZ = 256
CONF = 0.1
NMS = "class-aware"
NMS_IOU = 0.7
MAX_DETECTIONS = MAX_BOXES_IN_FRAME
TRACKER = "trail"
ANCHOR = "bottom"
MARGIN = 0.15  # how far past a line a crossing must go, as a share of the box's shorter side
FRAME_RATE = 30.0  # for sources that have none: image folders and arrays
LEARNING_RATE = 0.002
EPOCHS = 40
BATCH = 16
VAL_SHARE = 0.3
