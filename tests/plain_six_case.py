"""Six-case IoU as a plain loop over lists: the kernel's slow twin, and its rival in the benchmarks."""


def plain_iou(a, b):
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0.0
    shared = width * height
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def plain_frame_scores(truth_by_frame, predicted_by_frame):
    """Each frame's case and score."""
    for truth, predicted in zip(truth_by_frame, predicted_by_frame, strict=True):
        if not truth:
            yield (2, 0.0) if predicted else (1, 100.0)
        elif not predicted:
            yield 3, 0.0
        else:
            case = 4 if len(truth) > len(predicted) else 5 if len(truth) < len(predicted) else 6
            boxes, others = (truth, predicted) if case == 4 else (predicted, truth)
            yield (
                case,
                100 * sum(max(plain_iou(box, other) for other in others) for box in boxes) / len(boxes),
            )
