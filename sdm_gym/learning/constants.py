"""Every tuned number of the default agents. A model file holds them; the ablation varies them."""

from typing import Annotated, Any, NamedTuple

from pydantic import Field

from sdm_gym.learning.actor.constants import ActorConstants, Amount, Count, Factor, Share

Few = Annotated[int, Field(ge=0, le=1_000)]


class Constants(NamedTuple):
    """Counts of experience are in decisions."""

    # Replay
    capacity: Count = 100_000  # of the buffer: 12 MB with a dozen coordinates
    stretch: Count = 16  # replayed in one go: long enough for lambda to fade
    settling: Factor = 200_000.0  # until the step size starts to fall, so that long runs settle
    table_settling: Factor = 50_000.0  # a table has no bias to outgrow
    shared: Share = 0.6  # of an update, what other actions get: most of an error is the state's
    shrinkage: Amount = 1.5  # the ridge penalty on differences between actions
    shortest_pass: Count = 2_000  # added to the buffer's length, or early shrinking erases all
    shrink_every: Count = 128  # a sweep of the memory costs about as much as this many steps
    window: Share = 0.2  # of the agent's life, what the running means span
    average_every: Count = 32  # another sweep
    means_choose: bool = True  # the action to bootstrap from, so that luck is not passed on
    # Local models
    leverage: Amount = 2.0  # the weight of a slope one radius away, where the value's is 1
    spacing: Share = 0.1  # the similarity that makes a new location needless: slopes fill the gaps
    most_slopes: Few = 8  # as many as a bank has coordinates
    action_reach: Share = 0.25  # of a Box action's range, how far its neighbours share an update
    # Noise
    noise_rate: Share = 0.03  # the step size of the local noise
    error_span: Count = 1_000  # of the mean error, to which local noise is relative
    error_spans_lived: Factor = 10.0  # the span is shorter while the agent is young
    quiet: Amount = 3.0  # noise stops at e to minus this, or the next error would seem vast
    trust_power: Amount = 1.5  # an update's weight falls with this power of the noise
    least_trust: Share = 0.08  # so that noisy states still learn
    trace_trust_power: Amount = 1.5  # a return through a noisy state is itself noisy
    accident: Factor = 10.0  # times the local noise, the error past which all steps share the rest
    premium_window: Share = 0.3  # of an action's updates, what its mean accident spans
    # Pace
    youth: Amount = 3_000.0  # of each lane, for which it is measured: later a plant mostly rests
    brisk: Share = 0.9  # the quantile of moves that counts
    spans: Count = 300  # that are read at each length
    least_move: Amount = 0.25  # of its spread, what a coordinate must move in an episode to count
    holds_per_fastest: Factor = 7.5  # that a coordinate takes to move by its spread, at the least
    holds_per_slowest: Factor = 10.0  # a speed has no scale of its own, so its position bounds it
    least_hold: Factor = 3.0  # a shorter one saves little, and costs precision
    horizon: Factor = 100.0  # in holds, at the least
    settled: Share = 0.7  # of its longest moves, where a coordinate has about stopped
    hope: Share = 0.99  # the quantile of rewards that counts as good: rarer ones are luck
    optimism: Amount = 0.1  # of the rewards' range, how much more the unknown is taken to pay
    centres: bool = True  # values are relative to that rate, so the rewards' offset plays no part
    # Change
    check_every: Annotated[int, Field(ge=1, le=2**60)] = (
        2_000  # a check costs about as much as 100 steps
    )
    new_steps: Count = 300  # that a check reads
    old_steps: Count = 1_200
    pairs: Count = 60  # of a new and an old step, the closest, that it compares
    contrast: Factor = 3.0  # times the gap between old steps, the gap that stands out
    least_change: Amount = 0.05  # in standard deviations: less is not worth the experience
    usual_gaps: Share = 0.9  # the rest are clipped, or an accident would pass for a change
    # Exploration
    first_roaming: Amount = 2_000.0  # unless an episode terminates: it shows the plant's range
    apart: Share = 0.1  # of the experience, the time between steps that count as separate visits
    recurring: Share = 0.3  # of an unusual reward, what must come again for roaming to stop
    epsilon: Share = 0.05
    roams: bool = True  # dithering rarely finds a distant goal
    longest_roam: Factor = 64.0  # for which a roaming action is held
    # Logs
    doubt: Factor = 2.5  # times locations to a row: the penalty on actions that a log seldom took
    most_doubt: Annotated[float, Field(gt=0, le=1)] = 0.5
    tether: Share = 0.03  # of another action's lead over the logged one, what it also pays
    margin: Amount = 0.1  # of the logged rewards' spread
    softness: Amount = 0.1  # of the local noise, how near the best an action pays too
    logged_shared: Share = 0.85  # as `shared`: no later try will correct an action left behind
    # Beside a baseline
    favourite: Annotated[int, Field(ge=-1)] = -1  # the action that changes nothing; -1 for none
    head_start: Amount = 1.0  # in mean errors, by how much another action must beat it
    # Certainty
    first_judged: Amount = 5_000.0  # fewer steps have no close neighbours
    half_certain: Factor = 10_000.0  # it rises slowly: the guards speed up early learning
    most_certain: Share = 0.85  # with no exploration left, a poor habit could stay for good
    probes: Count = 200  # steps that are compared with their neighbours
    most_scatter: Share = 1 / 3  # of neighbours' outcomes, as a share of strangers'
    memoryless: Amount = 1.25  # a coordinate drawn afresh moves by 1.41 deviations a step
    # Reviews
    first_review: Count = 100  # enough to see each coordinate's spread
    review_growth: Factor = 1.3  # so the number of banks grows with the log of experience
    samples: Count = 16_000  # the most steps that a review reads
    stale: Share = 0.3  # of the buffer, the oldest part: its errors are of an earlier policy
    spike: Factor = 30.0  # times the usual range of a coordinate, what counts as a glitch
    rarest_usual: Count = 200  # one reading in this many is still usual, on either side
    outgrown: Factor = 2.5  # a bank is rebuilt when the data spread this much wider
    least_placed: Count = 500  # sampled states at which a new bank gets locations at once
    placed: Share = 0.25  # or this share of them; rarer states get theirs when they come again
    table_trial: Count = 400  # states of one env that show whether a table would fill
    most_novel: Share = 0.2  # of those, what may be new to a table that is to stay
    # Budgets
    coordinates_per_bank: Count = 5  # added at a review: more have more combinations that matter
    most_per_review: Few = 3  # each bank adds to the time of every step
    most_added: Few = 64
    budget: Count = 3_500  # locations past which no bank is added, where there is noise to fit
    decisions_per_location: Count = 150  # that budget grows with experience
    most_locations: Count = 30_000  # the budget where there is no noise
    most_numbers: Amount = 25e6  # in all locations: with many actions, each one is large
    locations_per_cell: Count = 4  # about what a bank comes to hold
    samples_per_cell: Count = 8  # a finer bank waits for more data
    samples_per_certain_cell: Count = 3
    free_cells: Count = 30  # a bank this small waits for nothing
    # Candidates
    coarsest: Factor = 2.0  # the widest cell, in standard deviations
    most_coordinates: Few = 8  # in one bank: with more, most cells stay empty
    least_ordered: Factor = 2.0  # the narrowest cell that reads categories as ordered
    most_joint: Few = 4  # coordinates that get a joint bank from the start
    candidates: Few = 200  # tried at a review
    single_chance: Share = 0.6  # that a candidate joins a bank to one coordinate, not to a bank
    drop_chance: Share = 0.2  # that it drops what the two have in common
    shortlist: Few = 30  # that stay in the running for the review's next bank
    climbs: Few = 2  # rounds of refining the winner
    climb_coordinates: Few = 32  # tried in a round
    # Scoring
    prior: Factor = 4.0  # samples of no error in each cell, so that thin cells count less
    significant: Amount = 0.7  # of what chance would explain
    usual_errors: Share = 0.995  # the rest are clipped, or a few outliers would make the choice
    block: Count = 64  # neighbours in time have like errors, which a fine bank could memorise
    early_block: Count = 16
    early: Count = 1_000  # until then, long blocks would be too few
    actor: ActorConstants = ActorConstants()

    def plain(self) -> dict[str, Any]:
        return self._asdict() | {"actor": self.actor._asdict()}


DEFAULTS = Constants()
