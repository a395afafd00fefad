"""A run's outputs, as the command sets them up."""

from boxtrail.runtime.options import OutputOptions
from boxtrail.runtime.sinks.outputs import Outputs


class Recorder:
    """`sources` says by name which are live. Without it, they are the run's own, and files."""

    def __init__(self, out, save_detections=None, sources=None, **options):
        self._options = OutputOptions(out=out, save_detections=save_detections, **options)
        self.outputs = sources and Outputs(self._options, sources)

    @property
    def written(self):
        return self.outputs.written

    def record(self, run, *watchers):
        self.outputs = self.outputs or Outputs(self._options, dict.fromkeys(run.sources, False))
        for watcher in watchers:
            run.send_to(watcher)
        run.send_to(self.outputs, self.outputs.is_behind)
        return _closing(run)


def _closing(run):
    with run:
        yield from run
