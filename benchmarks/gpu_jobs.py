"""The jobs of gpu.py: one in each process, with its result as JSON on the last line."""

import json
import shutil
import statistics
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from time import perf_counter, sleep
from types import SimpleNamespace

import boxtrail
from boxtrail import Detector, InputError, Tracker, defaults, vendors
from boxtrail.host import cache_folder
from boxtrail.runtime.checks.exporting import sample_frames
from boxtrail.runtime.detection.agreement import Prediction, compare
from boxtrail.runtime.detection.detector import infer, place
from boxtrail.runtime.engines import choose_gpu
from boxtrail.runtime.frames.pictures import ArrayPicture
from boxtrail.runtime.models.loading import resolve_model, untrained_model
from boxtrail.runtime.sources import open_source

WARM_UP = 16  # frames: two of Ultralytics' batches
LATENCY_FRAMES = 76
REPEATS = 3
FORMATS = {"onnxruntime": "onnx", "tensorrt": "engine"}


def model_of(job):
    return job.weights if job.size == "n" else untrained_model(f"yolov8{job.size}")


def prepare(job):
    return str(resolve_model(model_of(job)))


def refusals(job):
    def refusal(engine):
        try:
            Detector(job.weights, engine=engine, device=job.device)
        except InputError as error:
            return str(error)

    return {engine: refusal(engine) for engine in job.engines.split(",")}


def check(job):
    """The raw output of single frames, and the detections of frames in batches."""
    frames = sample_frames(job.video)
    exact = "openvino" if vendors.is_installed("openvino") else "onnxruntime"
    reference = Detector(job.weights, engine=exact, device="cpu", precision="fp32")
    expected, verdicts = predict(reference, frames), {}
    for precision in ("fp32", "fp16") if job.device != "cpu" else ("fp32",):
        detector = Detector(job.weights, engine=job.engine, device=job.device, precision=precision)
        agreement = compare(expected, predict(detector, frames), detector.model.layout, precision)
        verdicts[precision] = agreement.verdict, f"against {exact} on the CPU, {agreement}"
    return verdicts


def predict(detector, frames):
    letterbox = detector.letterbox(frames[0].shape[:2])
    pictures = list(map(ArrayPicture, frames))
    (whole,) = detector.engine.open(letterbox.input_shape, 1, 1)
    raws = [infer(whole, picture, letterbox)[detector.model.outputs[0]].copy() for picture in pictures]
    sessions = detector.open_sessions(letterbox.input_shape, max(len(frames), detector.concurrency))
    with ThreadPoolExecutor(len(frames)) as pool:
        outputs = list(pool.map(lambda *pair: infer(*pair, letterbox), sessions, pictures))
    return [Prediction(raw, detector.decode(out, letterbox)) for raw, out in zip(raws, outputs, strict=True)]


def ours(job):
    options = {"model": model_of(job), "engine": job.engine, "device": job.device}

    def fps():
        run = boxtrail.track(job.video, tracker="bytetrack", focus="off", max_frames=job.frames, **options)
        started = perf_counter()
        return sum(1 for _ in run) / (perf_counter() - started)

    detector, images = Detector(**options), decoded(job)
    quick, trail = Tracker("bytetrack"), Tracker("trail")
    latency = {
        "bytetrack": median_ms(images, lambda image: quick.update(detector(image))),
        "trail": median_ms(images, lambda image: trail.update(detector(image), image=image)),
    }
    return {
        "precision": detector.engine.precision,
        "shape": detector.input_shape(*images[0].shape[:2]),
        "latency": latency,
        "fps": statistics.median(fps() for _ in range(REPEATS)),
        "engine_fps": engine_fps(detector, images[0], job.frames),
        "decoding_fps": decoding_fps(job),
    }


def decoded(job):
    with closing(open_source(job.video)) as source:
        frames = islice(source.frames(), min(job.frames, LATENCY_FRAMES))
        return [frame.picture.bgr(source.shape) for frame in frames]


def median_ms(images, step):
    """At a camera's pace, which lets the GPU and the caches cool between frames."""
    seconds = []
    for image in images:
        sleep(1 / defaults.FRAME_RATE)
        started = perf_counter()
        step(image)
        seconds.append(perf_counter() - started)
    return 1e3 * statistics.median(seconds[WARM_UP:])


def engine_fps(detector, image, frames):
    letterbox = detector.letterbox(image.shape[:2])
    sessions = detector.open_sessions(letterbox.input_shape, detector.concurrency)
    for session in sessions:
        place(ArrayPicture(image), letterbox, session.pixels)
        session.infer()
    rounds = frames // 4
    with ThreadPoolExecutor(len(sessions)) as pool:
        started = perf_counter()
        list(pool.map(lambda session: [session.infer() is None for _ in range(rounds)], sessions))
        return rounds * len(sessions) / (perf_counter() - started)


def decoding_fps(job):
    with closing(open_source(job.video)) as source:
        started = perf_counter()
        return sum(1 for _ in islice(source.frames(), job.frames)) / (perf_counter() - started)


def ultralytics(job):
    """On the same kind of engine. An export is static, since it replays a CUDA graph only for those."""
    yolo = vendors.load("ultralytics", "This benchmark").YOLO
    gpu = choose_gpu(job.weights, "auto", job.device)
    settings = {"imgsz": job.shape, "device": gpu.index if gpu else "cpu"} | ({"quantize": 16} if gpu else {})
    model = job.weights if job.size == "n" else f"yolov8{job.size}.yaml"
    if job.engine in FORMATS:
        model = exported(yolo, model, job, settings, (gpu, vendors.version(job.engine)))
    settings |= {"tracker": "bytetrack.yaml", "verbose": False}

    def fps(batch):
        results = yolo(model, task="detect").track(job.video, stream=True, batch=batch, **settings)
        # A batch's results come all at once, so the clock stops at the end of a whole one.
        marks = [perf_counter() for _ in islice(results, job.frames)][WARM_UP - 1 :: batch]
        return batch * (len(marks) - 1) / (marks[-1] - marks[0])

    looped = yolo(model, task="detect")
    return {
        "fps": {batch: fps(batch) for batch in ((1,) if job.engine in FORMATS else (1, 8))},
        "latency": median_ms(decoded(job), lambda image: looped.track(image, persist=True, **settings)),
    }


def exported(yolo, model, job, settings, machine):
    key = zlib.crc32(ascii((model, settings, machine)).encode())
    path = cache_folder() / "benchmarks" / f"yolov8{job.size}-{key:08x}.{FORMATS[job.engine]}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        weights = path.with_suffix(".pt")  # it exports beside its weights
        shutil.copyfile(model, weights) if Path(model).is_file() else yolo(model).save(weights)
        yolo(weights).export(format=FORMATS[job.engine], **settings)
    return str(path)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (prepare, refusals, check, ours, ultralytics)}
    print(json.dumps(jobs[sys.argv[1]](SimpleNamespace(**json.loads(sys.argv[2])))))
