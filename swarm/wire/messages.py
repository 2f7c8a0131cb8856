"""Everything that travels. docs/protocol.md gives their order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from swarm.generation.candidates import Candidates, Want
from swarm.model.description import Model
from swarm.plan.plan import Device, Share
from swarm.plan.survey import LinkSpeed, Speed
from swarm_kernels.backend import Batch, Capacity

VERSION = 4
WEIGHTS_FRAME_BYTES = 1_000_000


@dataclass(frozen=True)
class Hello:
    """From a root."""

    name: str
    root: int = 0  # random, and the same on all of a root's links
    takes_over: bool = False  # ends this root's job there, whose link may have died unnoticed


@dataclass(frozen=True)
class Welcome:
    device: Device
    process: int  # random, so that a root can tell one worker under two addresses
    session: int  # names this link
    busy_with: str  # another root
    paused: bool


@dataclass(frozen=True)
class Watch:
    """Opens the link for a session's heartbeats. The session ends with it."""

    session: int


@dataclass(frozen=True)
class Ping:
    pass


@dataclass(frozen=True)
class Pulse:
    """What a session is doing. The counts run from its start."""

    phase: str = "idle"  # or measuring, finishing, loading, compiling, connecting, computing, waiting
    steps: int = 0
    rows: int = 0
    exchanges: int = 0
    awaited: tuple[int, ...] = ()  # the ranks that it is waiting for, or ROOT
    moved_bytes: int = 0  # over its links
    cpu_seconds: float = 0.0  # of the process, without what heartbeats take
    usual_cpu_seconds: float = 0.0  # for a step like the present one, at the slowest pace so far
    computing_seconds: float = 0.0
    waiting_seconds: float = 0.0
    memory_bytes: int = 0
    paused: bool = False  # its owner wants it back


@dataclass(frozen=True)
class Peer:
    name: str  # what errors call it
    address: str
    routes: tuple[str, ...] = ()  # as in Device


@dataclass(frozen=True)
class AskSpeeds:
    formats: tuple[str, ...]
    company: str  # names the workers of its machine that are timed at the same moment, if any
    seconds: float  # to spend on each format; 0 asks only for what was measured before
    afresh: bool = False  # first forget all that was measured before


@dataclass(frozen=True)
class Speeds:
    threads: int
    by_format: dict[str, Speed]  # of those formats that it has timed


@dataclass(frozen=True)
class AskLink:
    """To dial another worker and time the link."""

    peer: Peer
    gently: bool


@dataclass(frozen=True)
class LinkReport:
    speed: LinkSpeed


@dataclass(frozen=True)
class Exchange:
    """Both ends now run this many all-reduces on zeros, so that the sender can time them."""

    size_bytes: int
    count: int


@dataclass(frozen=True)
class PeerHello:
    """From a worker to another of its stage, and back."""

    epoch: int
    rank: int


@dataclass(frozen=True)
class Failure:
    """The last message on a link."""

    reason: str
    peer: str = ""  # the name of the worker that it lost or cannot reach, if that is the reason
    non_finite: bool = False  # if the reason is a NaN or an infinity of its own making


@dataclass(frozen=True)
class Load:
    epoch: int
    model: Model
    share: Share
    formats: dict[str, str]
    vectors: dict[str, NDArray[np.float32]]
    unit_keys: tuple[bytes, ...]
    capacity: Capacity
    rank: int
    peers: tuple[Peer, ...]  # the stage's workers, by rank
    dial: tuple[int, ...]  # the ranks that this worker connects to; the others connect to it
    profile: bool
    title: str = ""  # what the worker's cache lists these units as
    headless: tuple[int, ...] = ()  # the ranks that have no heads in any layer


@dataclass(frozen=True)
class Stock:
    """Units for the disk alone, which the next plan will need."""

    title: str
    unit_keys: tuple[bytes, ...]
    unit_bytes: tuple[int, ...]


@dataclass(frozen=True)
class Missing:
    units: tuple[int, ...]


@dataclass(frozen=True)
class Weights:
    """The next bytes of the missing units. A frame never spans two."""

    data: bytes


@dataclass(frozen=True)
class Loaded:
    pass


@dataclass(frozen=True)
class Connect:
    """Every worker is loaded, so each may now connect to its peers."""


@dataclass(frozen=True)
class Ready:
    pass


@dataclass(frozen=True)
class Step:
    epoch: int
    batch: Batch
    wants: tuple[Want | None, ...]  # for each output row; None asks for all of its logits


@dataclass(frozen=True)
class Ask:
    """For more candidates from an output row of the last step."""

    row: int
    want: Want


@dataclass(frozen=True)
class Result:
    epoch: int
    candidates: tuple[Candidates, ...]  # of the rows with a want
    values: NDArray[np.float32]  # the logits of the other output rows or, before the last stage, hidden states


@dataclass(frozen=True)
class Partial:
    """Partial sums, between workers."""

    exchange: bytes  # the link's count of them, in 8 bytes: a step out of line is an error, and never a wrong sum
    data: bytes


@dataclass(frozen=True)
class AskUsage:
    pass


@dataclass(frozen=True)
class Usage:
    memory_bytes: int  # the most seen so far
    prefill_seconds: dict[str, float]  # by kind of work, since the last report; empty unless profiling
    decode_seconds: dict[str, float]


Message = (
    Hello | Welcome | PeerHello | Failure | Load | Missing | Weights | Loaded | Connect | Ready
    | Step | Ask | Result | Partial | AskUsage | Usage
    | AskSpeeds | Speeds | AskLink | LinkReport | Exchange | Watch | Ping | Pulse | Stock
)  # fmt: skip
