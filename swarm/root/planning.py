"""From a checkpoint, options and workers to a plan."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.errors import InputError
from swarm.options import Options, Quant
from swarm.plan.costs import Layout
from swarm.plan.plan import Device, Plan
from swarm.plan.planner import Choice, Goal, NoRoomError, make_plan
from swarm.plan.replicas import replicate
from swarm.plan.survey import Survey
from swarm.root.history import History
from swarm.root.packing import Packer
from swarm.root.surveying import Surveyor
from swarm.wire.link import Link

_TIMED_PART = 0.1  # of the weights; a rarer format is taken to run as the others do
_SMALLER: tuple[Quant, ...] = "q8", "q4"


class Planning:
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self._checkpoint, self._options, self.packer = checkpoint, options, Packer(checkpoint, options.quant)
        split = "tensor" if options.local and options.split == "auto" else options.split
        self._goal = Goal(checkpoint.model, self.packer.formats, split, options.context, options.quant == "none")

    def to_run(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Plan:
        """Measures only where there is something to choose."""
        if self._options.local or len(devices) == 1:
            return self.unmeasured(devices)
        history = History(self._goal, devices)
        plan, layout = self._choose(self._survey(links, devices, note), history.recall())
        if layout:  # replicas have none
            history.remember(layout)
        return plan

    def to_show(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Plan:
        """The same plan, always with a forecast. It leaves no trace."""
        survey = self._survey(links, devices, note)
        if self._options.local:
            return self._choose(survey, self._choose(Survey.of_equals(devices)).layout, keep=True).plan
        return self._choose(survey, History(self._goal, devices).recall()).plan

    def unmeasured(self, devices: Sequence[Device]) -> Plan:
        return replace(self.imagined(Survey.of_equals(devices)), forecast=None)

    def imagined(self, survey: Survey) -> Plan:
        return self._choose(survey).plan

    def _survey(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Survey:
        sizes = Counter[str]()
        for name, format in self._goal.formats.items():
            sizes[format] += self._checkpoint.tensors[name].rows * self._checkpoint.tensors[name].columns
        least = min(_TIMED_PART * sizes.total(), max(sizes.values()))
        mix = {format: size / sizes.total() for format, size in sizes.most_common() if size >= least}
        return Surveyor(links, devices, note).survey(mix)

    def _plan(self, goal: Goal, survey: Survey, last: Layout = (), keep: bool = False) -> Choice:
        if (replicas := self._options.replicas) != 1 and self._options.draft is None:
            return Choice(replicate(goal, survey, replicas), ())
        return make_plan(goal, survey, last, keep)

    def _choose(self, survey: Survey, last: Layout = (), keep: bool = False) -> Choice:
        try:
            return self._plan(self._goal, survey, last, keep)
        except NoRoomError as error:
            remedies = [*self._remedies(survey), "add a device or free some memory"]
            raise InputError(f"{error}: {', or '.join(remedies)}") from None

    def _remedies(self, survey: Survey) -> Iterator[str]:
        """The least change of each kind that is known to fit."""
        goal = self._goal
        if self._options.replicas not in (1, "auto"):
            yield "ask for fewer --replicas"
        shorter = [each for each in replace(goal, context=None).contexts if each < goal.contexts[-1]]
        contexts = {f"--context {each}": replace(goal, context=each) for each in shorter}
        quants = {}
        for quant in _SMALLER:
            if (formats := Packer(self._checkpoint, quant).formats) != goal.formats:
                quants[f"--quant {quant}"] = replace(goal, formats=formats, exact=False)
        splits = {} if goal.split == "auto" or self._options.local else {"--split auto": replace(goal, split="auto")}
        for changes in contexts, quants, splits:
            for option, changed in changes.items():
                with suppress(NoRoomError):
                    self._plan(changed, survey)
                    yield f"use {option}"
                    break
