"""Work out the steps that check a model's graph, by asking each oracle in turn."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from registry.errors import (
    CrashError,
    HangError,
    InputError,
    LoadError,
    RunError,
    UnavailableError,
    VerdictError,
)
from registry.execution.sample import Sample
from registry.execution.subject import RunSamples
from registry.formats.arrays import conflicting_dimension
from registry.formats.model_format import Arrays, Derandomized, ModelFile
from registry.oracles.expected import Examined, Examiner, with_files_alone
from registry.oracles.inner import cut_steps, feeder_step, samples_step, uncut
from registry.oracles.oracle import Oracle
from registry.oracles.samples import gather_samples, generate_samples
from registry.project.model_check import ModelCheck, format_suffix
from registry.support.wording import abridged, counted, shape_text
from registry.worker import wire

_FURTHER = "inputs generated because yours leave an output zero, NaN or empty"
_NOTABLE_SATURATION = 0.01


@dataclass(frozen=True)
class Study:
    """The steps for one model's graph, and where their expected outputs came from."""

    steps: list[RunSamples] = field(default_factory=list)
    inputs: str = ""
    """What the model is fed, in words."""
    oracle: Oracle | None = None
    """None if the user's files alone were used, or if there is a ``problem``."""
    problem: str = ""
    """Why a release that runs these steps has still not been checked."""
    is_baseline_verified: bool = False
    """Whether the oracle is a baseline that has been checked against the reference."""
    refuses_inputs: bool = False
    """Whether the reference loads the model, and fails on the user's inputs."""


@dataclass(frozen=True)
class StepBuilder:
    """Studies one model. With random operators, it is the derandomised model that is examined."""

    check: ModelCheck
    file: ModelFile
    randomness: Derandomized | None
    folder: Path
    note: Callable[[str], object]
    """Hears of each conversion of the user's arrays, and of sums that saturate."""

    def study(self, oracles: Sequence[Oracle]) -> Study:
        """Use the first oracle that can run the model, or else the user's files alone."""
        refusals: list[tuple[Oracle, Exception]] = []
        for oracle in oracles:
            try:
                return self._ask(oracle)
            except (UnavailableError, HangError, CrashError) as error:
                # Time and memory come and go, so no other oracle may decide in this one's place.
                return self._without_oracle([(oracle, error)], is_outage=True)
            except VerdictError as error:
                refusals.append((oracle, error))
        return self._without_oracle(refusals, is_outage=False)

    def _ask(self, oracle: Oracle) -> Study:
        check, steady = self.check, self.randomness.file if self.randomness else self.file
        if format_suffix(steady.model.path) not in oracle.release.plugin.formats:
            steady = steady.stand_in(self.folder)
        # With --deterministic, the stretches behind the random outputs must not count.
        may_cut = not (check.deterministic and self.randomness)
        examiner = Examiner(oracle, steady, check, self.folder, may_cut=may_cut)
        tried = _Samples(examiner, self.randomness)
        samples = tried.examine(gather_samples(check, self.file, tried.accepts, self.note))
        inputs = self._describe(samples)
        inner, tested = cut_steps(samples, examiner)
        if check.inputs and self._untested(samples) - tested:
            with suppress(InputError, RunError):
                further = generate_samples(replace(check, samples=None), self.file, tried.accepts)
                more = tried.examine(
                    (replace(sample, unusual=_FURTHER) for sample in further), are_generated=True
                )
                more_inner, more_tested = cut_steps(more, examiner)
                samples, inner, tested = samples + more, inner + more_inner, tested | more_tested

        self._note_saturation(samples)
        untested = self._untested(samples) - tested
        feeders, tested = feeder_step(
            untested if self.file.runs_stand_ins else (), samples, examiner
        )
        steps = self._outer_steps(samples) + inner + feeders
        return Study(steps, inputs, oracle, _blind_problem(untested - tested) or uncut(samples))

    def _note_saturation(self, samples: Sequence[Examined]) -> None:
        share = max((sample.saturation for sample in samples if not sample.unusual), default=0)
        if share >= _NOTABLE_SATURATION:
            self.note(
                f"on x86 processors without VNNI, the 8-bit sums of {self.check.subject} saturate, "
                f"which moves its outputs by up to {share:.0%}; "
                "weights of 7 bits avoid that (reduce_range, or NNCF's overflow_fix)"
            )

    def _without_oracle(
        self, refusals: Sequence[tuple[Oracle, Exception]], *, is_outage: bool
    ) -> Study:
        """Prepare steps that at least show whether a release loads the model and runs it."""
        check, model = self.check, self.file.model
        samples: list[Examined] = []
        for sample in gather_samples(check, self.file, lambda inputs: True, self.note):
            conflict = conflicting_dimension(sample.inputs, model.inputs)
            if conflict and check.inputs and not (check.expected or is_outage):
                raise InputError(f"in {sample.name}, {conflict}", file=check.path)
            if not sample.unusual:
                expected = self._without_random_outputs(sample).expected
                path = self.folder / f"unexamined{len(samples)}"
                given_only = replace(sample, expected=expected)
                samples.append(with_files_alone(given_only, check, self.file, path))
        errors = [error for _, error in refusals]
        is_refused = any(isinstance(error, (LoadError, RunError)) for error in errors)
        if is_refused and not check.expected and (fault := self.file.contradiction()):
            raise InputError(f"not a valid model: {fault}", file=check.path)

        cause = f"nothing independent can run {check.format} files; give --expected or --baseline"
        if refusals:
            cause = f"{refusals[0][0]} cannot run it ({str(errors[0])[:300]})"
        problem = f"there is no oracle: {cause}"
        is_random = self.randomness is not None and not check.deterministic
        if check.expected and not (is_outage or is_random or check.demo):
            given = Sample.read(samples[0].path).expected
            problem = _blind_problem(given.keys() - _tested(samples))
        step = samples_step(model, samples, repeats=True, keeps_outputs=True)
        return Study(
            [replace(step, expects_every_output=not (problem or self.randomness))],
            self._describe(samples),
            problem=problem,
            refuses_inputs=bool(check.inputs and errors and isinstance(errors[0], RunError)),
        )

    def _outer_steps(self, samples: Sequence[Examined]) -> list[RunSamples]:
        """Run the unchanged model, and judge its random outputs on the derandomised one."""
        if self.randomness is None:
            return [samples_step(self.file.model, samples, repeats=True, keeps_outputs=True)]
        plain = []
        for examined in samples:
            sample = self._without_random_outputs(Sample.read(examined.path))
            plain.append(replace(examined, path=sample.write(examined.path.with_suffix(".plain"))))
        steps = [
            samples_step(
                self.file.model, plain, repeats=True, keeps_outputs=self.check.deterministic
            )
        ]
        if not self.check.deterministic:
            model = self.randomness.file.model
            steps.append(samples_step(model, samples, role="derandomized", keeps_outputs=True))
        return steps

    def _without_random_outputs(self, sample: Sample) -> Sample:
        if self.randomness is None:
            return sample
        draws, drawn = self.randomness.draw(0, 0), self.randomness.outputs
        inputs = {name: array for name, array in sample.inputs.items() if name not in draws}
        expected = {name: array for name, array in sample.expected.items() if name not in drawn}
        if self.check.deterministic and sample.expected and not expected:
            raise InputError(
                "--deterministic leaves nothing to compare: every output depends on randomness",
                file=self.check.path,
            )
        return replace(sample, inputs=inputs, expected=expected)

    def _untested(self, samples: Sequence[Examined]) -> set[str]:
        """Name the outputs that are zero, NaN or empty on every sample."""
        model = self.file.model
        if model.inputs and all(0 in (spec.shape or ()) for spec in model.inputs):
            return set()  # Its inputs are always empty, so shapes are all that there is to test.
        outputs = {spec.name for spec in model.outputs} or set(
            Sample.read(samples[0].path).expected
        )
        if self.check.deterministic and self.randomness:
            outputs -= set(self.randomness.outputs)
        return outputs - _tested(samples)

    def _describe(self, samples: Sequence[Examined]) -> str:
        check = self.check
        count = counted(sum(not sample.unusual for sample in samples), "sample")
        if check.inputs:
            return f"{count} from {', '.join(Path(file).name for file in check.inputs)}"
        first = Sample.read(samples[0].path).inputs
        shapes = [
            f"{spec.name} {shape_text(first[spec.name].shape)}" for spec in self.file.model.inputs
        ]
        listed = abridged(shapes, 4) or "no inputs"
        text = f"{count} generated with seed {check.seed or 0}, the first with {listed}"
        unusual = dict.fromkeys(sample.unusual for sample in samples if sample.unusual)
        return f"{text}; unusual ones with {', '.join(unusual)}" if unusual else text


class _Samples:
    """Examines samples. One that the generator has tried already is not run again."""

    def __init__(self, examiner: Examiner, randomness: Derandomized | None) -> None:
        self._examiner, self._randomness = examiner, randomness
        self._tried: dict[str, Examined | RunError] = {}
        self._count = 0

    def accepts(self, inputs: Arrays) -> bool:
        return not isinstance(self._try(inputs), RunError)

    def examine(self, samples: Iterable[Sample], *, are_generated: bool = False) -> list[Examined]:
        check, examined = self._examiner.check, []
        observer = self._examiner.oracle.pool.observer
        with observer.activity(f"Measuring the noise of {check.subject}") as advance:
            for sample in samples:
                if are_generated or not (check.inputs or check.expected):
                    examined.append(self._renamed(sample))
                else:
                    examined.append(self._examine(sample, is_generated=False))
                advance()
        return examined

    def _renamed(self, sample: Sample) -> Examined:
        found = self._try(sample.inputs)
        if isinstance(found, RunError):
            raise found
        path = found.path.with_name(f"generated{self._count}")
        self._count += 1
        replace(Sample.read(found.path), name=sample.name, unusual=sample.unusual).write(path)
        return replace(found, path=path, name=sample.name, unusual=sample.unusual)

    def _try(self, inputs: Arrays) -> Examined | RunError:
        key = wire.digest(inputs)
        if key not in self._tried:
            try:
                self._tried[key] = self._examine(Sample("", inputs), is_generated=True)
            except RunError as error:
                self._tried[key] = error
        return self._tried[key]

    def _examine(self, sample: Sample, *, is_generated: bool) -> Examined:
        if self._randomness:
            # A file cannot foretell random outputs, so for those the oracle's values count.
            drawn = self._randomness.outputs
            draws = self._randomness.draw(self._examiner.check.seed or 0, self._count)
            expected = {name: array for name, array in sample.expected.items() if name not in drawn}
            sample = replace(sample, inputs=sample.inputs | draws, expected=expected)
        self._count += 1
        return self._examiner.examine(sample, is_generated=is_generated)


def _tested(samples: Iterable[Examined]) -> set[str]:
    return set().union(*(sample.tested for sample in samples))


def _blind_problem(untested: Iterable[str]) -> str:
    names = abridged(sorted(untested), 4)
    if not names:
        return ""
    return (
        f"every sample leaves {names} zero, NaN or empty, which tests nothing; give other --inputs"
    )
