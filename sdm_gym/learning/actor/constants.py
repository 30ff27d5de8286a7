"""Every tuned number of the actor and its critics."""

from typing import Annotated, NamedTuple

from pydantic import Field

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Banks = Annotated[int, Field(ge=16, le=256, multiple_of=16)]  # whole vectors
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Factor = Annotated[float, Field(ge=1, le=1e12)]


class ActorConstants(NamedTuple):
    """Counts of experience are in decisions. Actions run from -1 to 1."""

    # Memories
    cells: Annotated[int, Field(ge=2, le=64)] = 12  # locations in a bank
    actor_banks: Banks = 16
    critic_banks: Banks = 32
    actor_fineness: Amount = 1.0  # cells to a standard deviation, at first
    critic_fineness: Amount = 1.5
    octaves: Annotated[float, Field(ge=0, le=10)] = 1.5  # by which banks are finer or coarser
    reach: Factor = 6.0  # in standard deviations, where inputs are clipped
    ridge: Annotated[float, Field(ge=1e-6, le=1)] = 0.01  # so that whitening does not blow up noise
    # Replay
    warm_up: Count = 500  # of random actions, before anything is learned
    replays: Annotated[float, Field(ge=0, le=100)] = 6.0  # for each of `replay_ratio`
    stretch: Annotated[int, Field(ge=1, le=100)] = 4
    batch: Count = 24  # stretches to an update
    recent: Share = 0.25  # of the stretches come from the newest tenth
    critic_rate: Amount = 2.0  # of the mean error, at a learning rate of 1
    critic_turn: Amount = 0.012
    actor_rate: Amount = 0.02
    actor_turn: Amount = 0.004
    decay: Share = 1e-3
    settling: Factor = 20_000.0  # until those rates start to fall
    follow: Share = 0.05  # the pull on the critics' means, which give the targets
    pessimism: Amount = 0.25  # of the critics' disagreement, what is taken off a target
    smoothing: Amount = 0.7  # of the exploring noise, what blurs a target's action
    doubt_rate: Share = 0.02  # the step size of the local noise
    untying: Factor = 5_000.0  # live steps over which a log's tether fades
    # Horizon
    first_horizon: Factor = 10.0  # in holds: short ones are learned first, and teach the longer
    horizon_growth: Amount = 0.01
    # Exploration
    first_noise: Amount = 0.7  # in the warm-up
    noise: Amount = 0.4
    least_noise: Amount = 0.1
    quieting: Factor = 10_000.0  # until the noise has halved
    mood: Count = 100  # for which the noise keeps its size and its correlation time
    longest_drift: Factor = 16.0
    quietest: Share = 0.1  # of the noise, the least that a mood takes
    roaming_noise: Amount = 1.0
    roaming_drift: Factor = 20.0
    known_ends: Count = 10  # terminations after which roaming stops
    # Reviews
    least_gap: Count = 100
    gap: Share = 0.05  # of the stored experience
    samples: Count = 2_000
    familiar: Amount = 0.002  # of the replayed states, what makes a location fully covered
