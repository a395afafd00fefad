"""How hard focus looks: harder on a GPU, and less hard while a camera's frames wait for the engine."""

from boxtrail.runtime.focus.planner import LAG

# A GPU runs its inputs in batches, so it needs more looks under way.
_GPU_EFFORT, _GPU_LAG = 2.0, 4
_LEAST_EFFORT = 0.25
_LATE = 0.08  # seconds; a frame that has waited this long for its turn is a sign of overload
_HALVING_SECONDS, _DOUBLING_SECONDS = 0.25, 2.0
_LONGEST_STEP = 0.25  # seconds, so that an outage does not count as time under load


class Effort:
    def __init__(self, on_gpu: bool) -> None:
        self.level, self.lag = (_GPU_EFFORT, _GPU_LAG) if on_gpu else (1.0, LAG)
        self._usual, self._time = self.level, 0.0

    def adjusted(self, time: float, lateness: float) -> float:
        """The level for a live frame of that time, which has waited for `lateness` seconds."""
        step, self._time = min(abs(time - self._time), _LONGEST_STEP), time
        doublings = -step / _HALVING_SECONDS if lateness > _LATE else step / _DOUBLING_SECONDS
        self.level = min(max(self.level * 2**doublings, _LEAST_EFFORT), self._usual)
        return self.level
