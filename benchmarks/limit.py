"""CPU milliseconds a frame of decoding alone and of the engine alone: limit.py MODEL VIDEO PRECISION."""

import itertools
import json
import sys
from time import process_time

import av

import boxtrail
from boxtrail.runtime.detection.detector import letterboxed
from boxtrail.runtime.sources import open_source

FRAMES = 200


def cpu_ms(steps):
    started = process_time()
    count = sum(1 for _ in steps)
    return 1e3 * (process_time() - started) / count


def decoding_ms(video):
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1  # which costs least
        return cpu_ms(container.decode(video=0))


def engine_ms(model, video, precision):
    source, detector = open_source(video), boxtrail.Detector(model, precision=precision)
    letterbox = detector.letterbox(source.shape)
    detector.check_engine(source.first, letterbox)
    inputs = [letterboxed(frame.picture, letterbox) for frame in itertools.islice(source.frames(), FRAMES)]
    session = detector.open_sessions(letterbox.input_shape, detector.concurrency)[0]

    def infer(pixels):
        session.pixels[:] = pixels
        return session.infer()

    infer(inputs[0])
    return cpu_ms(map(infer, inputs))


if __name__ == "__main__":
    print(json.dumps([decoding_ms(sys.argv[2]), engine_ms(*sys.argv[1:])]))
