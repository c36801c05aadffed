"""Find the sensors and demos that a project's ML-Agents package cannot be trained with."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from registry.errors import InputError
from registry.mlagents.prefabs.agents import ImageSensor
from registry.mlagents.survey import Survey
from registry.packages.unity.facts import SensorProblem, facts
from registry.packages.unity.inference import ML_AGENTS
from registry.support.findings import Finding
from registry.support.observer import SILENT
from registry.support.wording import shape_text


def sensor_findings(survey: Survey) -> Iterator[Finding]:
    """Warn of sensor settings that the locked version of ML-Agents is known to get wrong."""
    rows = [row for row in facts().sensors if survey.series and row.covers(survey.series)]
    if ML_AGENTS in survey.versions:
        culprit = f"ML-Agents {survey.series}"
    else:
        culprit = "this ML-Agents, whose exact version is unknown, may be one that"
    for agent in survey.agents:
        for sensor in agent.images:
            for row in rows:
                if _applies(row, sensor):
                    message = (
                        f"the sensor {sensor.name!r} of the agent {agent.name!r}: "
                        f"{culprit} {row.problem}"
                    )
                    file, line = str(sensor.file), sensor.line
                    yield Finding("sensor-defect", "warning", file, line, message, row.advice)


def _applies(row: SensorProblem, sensor: ImageSensor) -> bool:
    return (
        sensor.png == row.png
        and sensor.channels >= row.channels
        and sensor.stacks >= row.stacks
        and sensor.channels * sensor.stacks >= row.depth
    )


def demo_findings(survey: Survey, demos: Iterable[Path]) -> Iterator[Finding]:
    """Warn of each demo whose images are not in the order that the project's agents now use."""
    if survey.engine is None:
        return
    for path in demos:
        from registry.mlagents.recordings.reader import DemoReader  # It needs numpy.

        try:
            demo = DemoReader(path, observer=SILENT)
        except InputError:
            continue  # A listed demo has been read already, and the others are not checked.
        for sensor in demo.observations:
            is_image = len(sensor.shape) == 3
            if is_image and sensor.channels_last != survey.engine.channels_last:
                recorded, wanted, trainer = "channel-first", "channel-last", "mlagents 0.x"
                if sensor.channels_last:
                    recorded, wanted, trainer = "channel-last", "channel-first", "mlagents 1.x"
                message = (
                    f"its images are {recorded}, {shape_text(sensor.shape)}, and agents on "
                    f"{survey.engine.package} are {wanted}, so {trainer} refuses to train with it"
                )
                fix = "Record it again in this project."
                yield Finding("demo-layout", "warning", str(path), None, message, fix)
                break
