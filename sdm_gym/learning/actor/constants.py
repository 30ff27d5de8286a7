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
    actor_fineness: Amount = 0.9  # cells to a standard deviation, at first
    critic_fineness: Amount = 1.2
    octaves: Annotated[float, Field(ge=0, le=10)] = 1.5  # by which banks are finer or coarser
    reach: Factor = 20.0  # in standard deviations, where inputs are clipped
    ridge: Annotated[float, Field(ge=1e-6, le=1)] = 0.01  # so that whitening does not blow up noise
    # Replay
    warm_up: Count = 500  # of random actions, before anything is learned
    replays: Annotated[float, Field(ge=0, le=100)] = 6.0  # for each of `replay_ratio`
    stretch: Annotated[int, Field(ge=1, le=100)] = 4
    batch: Count = 18  # stretches to an update
    recent: Share = 0.25  # of the stretches come from the newest tenth
    choosy: Share = 0.25  # and this many start from the farthest state
    rivals: Annotated[int, Field(ge=1, le=100)] = 6  # of these: transients are brief
    far_discount: Amount = 1.2  # a far state has large inputs, and would pull harder than others
    settling: Factor = 15_000.0  # until the rates start to fall
    # Critics. Their rates, and the actor's, are for a learning rate of 1.
    critic_rate: Amount = 8.0  # of the mean error
    critic_turn: Amount = 0.02
    decay: Share = 1e-3
    follow: Share = 0.05  # the pull on their means, which give the targets
    pessimism: Amount = 0.1  # of their disagreement, what is taken off a target
    smoothing: Amount = 0.7  # of the fine noise, what blurs a target's action
    trace_cut: Amount = 6.0  # how soon a return stops at an action that the actor would not take
    doubt_rate: Share = 0.02  # the step size of the local noise
    # Actor
    actor_rate: Amount = 0.025
    actor_turn: Amount = 0.003
    actor_decay: Share = 1.5e-3
    mean_pull: Amount = 12.0  # `predict` reads a mean over the last one part in this of its life
    levelling: Share = 0.55  # of a slope's scale, the part that is its own size
    recall: Amount = 0.01  # the pull on an action that lies past a limit
    restraint: Amount = 0.0  # the pull towards the middle of the range
    untying: Factor = 5_000.0  # live steps over which a log's tether fades
    # Pace
    slower: Factor = 1.3  # times the hold in use, the hold that is worth another warm-up
    first_horizon: Factor = 10.0  # in holds: short ones are learned first, and teach the longer
    horizon_growth: Amount = 0.02  # for each decision
    lagging: Annotated[float, Field(gt=0, le=1e12)] = 0.1  # the mean error that halves that growth
    lives: Amount = 4.0  # the longest horizon, in the lengths of episodes that terminate
    limits: Amount = 0.3  # and in the longest episode, if some are cut off
    # Exploration
    noise: Annotated[float, Field(gt=0, le=10)] = 0.4
    least_noise: Annotated[float, Field(gt=0, le=10)] = 0.08
    quieting: Factor = 8_000.0  # until the noise has halved
    finest: Annotated[float, Field(gt=0, le=1)] = 0.2  # of the noise, the least fine noise
    quietest: Share = 0.5  # of the fine noise, the least that a mood takes
    mood: Count = 100
    longest_drift: Factor = 4.0
    roaming_mood: Count = 30
    roaming_noise: Amount = 2.5  # times the noise
    roaming_drift: Factor = 25.0
    known_ends: Count = 10  # terminations after which roaming stops
    # Reviews
    least_gap: Count = 100
    gap: Share = 0.05  # of the stored experience
    samples: Count = 2_000
    familiar: Annotated[float, Field(gt=0, le=1)] = 0.002  # of the states: full coverage
