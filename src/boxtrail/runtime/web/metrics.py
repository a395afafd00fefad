"""/metrics: each source's figures for Prometheus."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from time import monotonic

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from boxtrail.runtime.web.monitors import LATENCY_BOUNDS, SourceMonitor

_STATES = ("connecting", "live", "reconnecting", "ended")


def registry_of(monitors: Sequence[SourceMonitor]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(monitors))
    ProcessCollector(registry=registry)
    return registry


class _Collector:
    def __init__(self, monitors: Sequence[SourceMonitor]) -> None:
        self._monitors = monitors

    def collect(self) -> Iterator[Metric]:
        def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"boxtrail_{name}", meaning, labels=["source", *labels])

        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"boxtrail_{name}", meaning, labels=["source", *labels])

        state = gauge("source_state", "1 for the state that the source is in.", "state")
        frames = counter("frames", "Frames tracked.")
        dropped = counter("dropped_frames", "Frames dropped to keep up.")
        reconnects = counter("reconnects", "Times that the source was opened again.")
        crossings = counter("crossings", "Of a line, or into and out of a zone.", "name", "direction")
        of_zones: dict[str, CounterMetricFamily | GaugeMetricFamily] = {
            "occupancy": gauge("zone_occupancy", "Tracks in the zone.", "name"),
            "peak": gauge("zone_peak_occupancy", "The most that were in the zone at once.", "name"),
            "visits": counter("zone_visits", "Stays in the zone.", "name"),
            "mean_dwell": gauge("zone_mean_dwell_seconds", "The mean length of a stay.", "name"),
        }
        fps = gauge("fps", "Frames tracked a second, lately.")
        tracks = gauge("tracks", "Tracks in the last frame.")
        age = gauge("frame_age_seconds", "Time since the last frame was tracked.")
        latency = HistogramMetricFamily(
            "boxtrail_latency_seconds", "From the decoded frame to its tracks.", labels=["source"]
        )
        for monitor in self._monitors:
            source, status, totals = _label(monitor.name), monitor.status(), monitor.totals
            for name in _STATES:
                state.add_metric([source, name], name == status.state)
            frames.add_metric([source], status.frames)
            dropped.add_metric([source], status.dropped)
            reconnects.add_metric([source], status.reconnects)
            fps.add_metric([source], monitor.pace()[0])
            buckets = zip(
                map(floatToGoString, LATENCY_BOUNDS), accumulate(monitor.latency_counts), strict=True
            )
            latency.add_metric([source], list(buckets), totals.latency)
            if totals.frames:
                tracks.add_metric([source], monitor.tracks_in_view)
                age.add_metric([source], monotonic() - totals.at)
                for name, figures in monitor.counts.items():
                    for key, value in figures.items():
                        if key in of_zones:
                            of_zones[key].add_metric([source, _label(name)], value)
                        else:
                            crossings.add_metric([source, _label(name), key], value)
        yield from (state, frames, dropped, reconnects, fps, tracks, age, latency, crossings)
        yield from of_zones.values()


def _label(name: str) -> str:
    """A file's name need not be valid UTF-8, but a label must."""
    return name.encode(errors="backslashreplace").decode()
