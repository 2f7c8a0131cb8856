"""From a checkpoint, options and workers to a plan."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.errors import InputError
from swarm.options import Options, Quant, Replicas
from swarm.plan.costs import Layout
from swarm.plan.footprint import weight_bytes
from swarm.plan.plan import Device, Plan
from swarm.plan.planner import Choice, Goal, NoRoomError, make_plan
from swarm.plan.replicas import replicate
from swarm.plan.shares import whole_share
from swarm.plan.survey import Survey
from swarm.root.history import History
from swarm.root.packing import Packer
from swarm.root.surveying import Surveyor
from swarm.sizes import show_size
from swarm.wire.link import Link

_TIMED_PART = 0.1  # of the weights; a rarer format is taken to run as the others do
_SMALLER: tuple[Quant, ...] = "q8", "q4"


class Planning:
    def __init__(self, checkpoint: Checkpoint, options: Options) -> None:
        self._checkpoint, self._options, self.packer = checkpoint, options, Packer(checkpoint, options.quant)
        split = "tensor" if options.in_equal_shares and options.split == "auto" else options.split
        self._goal = Goal(checkpoint.model, self.packer.formats, split, options.context, options.quant == "none")

    def measure(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Survey:
        """Only where there is something to choose."""
        return self._survey(links, devices, note) if self._has_choice(devices) else Survey.of_equals(devices)

    def to_run(self, survey: Survey, make_do: bool = False, least_context: int = 0) -> Plan:
        """`make_do` allows fewer replicas than were asked for."""
        if (plan := self._to_run(survey, make_do)).context >= least_context:
            return plan
        roomy = min(2 * least_context, self._goal.model.max_context)
        context = roomy if self._fits(replace(self._goal, context=roomy), survey, 1) else least_context
        return Planning(self._checkpoint, replace(self._options, context=context))._to_run(survey, make_do)

    def to_show(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Plan:
        """The same plan, always with a forecast. It leaves no trace."""
        survey = self._survey(links, devices, note)
        if self._options.in_equal_shares:
            return self._choose(survey, self._choose(Survey.of_equals(devices)).layout, keep=True).plan
        return self._choose(survey, History(self._goal, devices).recall()).plan

    def imagined(self, survey: Survey) -> Plan:
        return self._choose(survey).plan

    def _to_run(self, survey: Survey, make_do: bool) -> Plan:
        replicas = self._options.replicas
        while make_do and replicas != "auto" and replicas > 1 and not self._fits(self._goal, survey, replicas):
            replicas -= 1
        if not self._has_choice(survey.devices):
            return replace(self._choose(survey, replicas=replicas).plan, forecast=None)
        history = History(self._goal, survey.devices)
        plan, layout = self._choose(survey, history.recall(), replicas=replicas)
        if layout:  # replicas have none
            history.remember(layout)
        return plan

    def _survey(self, links: Sequence[Link], devices: Sequence[Device], note: Callable[[str], None]) -> Survey:
        sizes = Counter[str]()
        for name, format in self._goal.formats.items():
            sizes[format] += self._checkpoint.tensors[name].rows * self._checkpoint.tensors[name].columns
        least = min(_TIMED_PART * sizes.total(), max(sizes.values()))
        mix = {format: size / sizes.total() for format, size in sizes.most_common() if size >= least}
        return Surveyor(links, devices, note).survey(mix)

    def _has_choice(self, devices: Sequence[Device]) -> bool:
        return len(devices) > 1 and not self._options.in_equal_shares

    def _plan(self, goal: Goal, survey: Survey, replicas: Replicas, last: Layout = (), keep: bool = False) -> Choice:
        if replicas != 1 and self._options.draft is None:
            return Choice(replicate(goal, survey, replicas), ())
        return make_plan(goal, survey, last, keep)

    def _fits(self, goal: Goal, survey: Survey, replicas: Replicas) -> bool:
        with suppress(InputError):
            return bool(self._plan(goal, survey, replicas))
        return False

    def _choose(
        self, survey: Survey, last: Layout = (), keep: bool = False, replicas: Replicas | None = None
    ) -> Choice:
        if not survey.devices:
            needed = weight_bytes(self._goal.model, whole_share(self._goal.model), self._goal.formats)
            raise NoRoomError(f"the model needs {show_size(needed)} and has no device: start a worker")
        try:
            return self._plan(self._goal, survey, replicas or self._options.replicas, last, keep)
        except NoRoomError as error:
            remedies = [*self._remedies(survey), "add a device or free some memory"]
            raise NoRoomError(f"{error}: {', or '.join(remedies)}") from None

    def _remedies(self, survey: Survey) -> Iterator[str]:
        """The least change of each kind that is known to fit, or else of two kinds together."""
        goal = self._goal
        if self._options.replicas not in (1, "auto"):
            yield "ask for fewer --replicas"
        shorter = [each for each in replace(goal, context=None).contexts if each < goal.contexts[-1]]
        contexts = {f"--context {each}": replace(goal, context=each) for each in shorter}
        quants = {}
        for quant in _SMALLER:
            if (formats := Packer(self._checkpoint, quant).formats) != goal.formats:
                quants[f"--quant {quant}"] = replace(goal, formats=formats, exact=False)
        is_forced = goal.split != "auto" and not self._options.in_equal_shares
        splits = {"--split auto": replace(goal, split="auto")} if is_forced else {}

        def first_fit(changes: Mapping[str, Goal]) -> Iterator[str]:
            for option, changed in changes.items():
                if self._fits(changed, survey, self._options.replicas):
                    yield f"use {option}"
                    return

        if alone := [*first_fit(contexts), *first_fit(quants), *first_fit(splits)]:
            yield from alone
            return
        both = {
            f"{quant} {context}": replace(quants[quant], context=contexts[context].context)
            for context in contexts
            for quant in quants
        }
        yield from first_fit(both)
