"""Every form of one small log gives the same arrays, or an error that says where to look."""

import gzip
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from sdm_gym.logs import columnar
from sdm_gym.logs.reading import read_log
from sdm_gym.spaces import Observations

SEEN, FORCE = Observations(Box(-9, 9, (2,))), Box(-2, 2, (1,))
NAMES = {"observations": ["x", "v"], "actions": "u", "episode": "run", "terminated": "fell"}
TEXT = """\
run,x,v,u,reward,fell
a,0.5,1.25,-1,-0.5,0
a,0.75,1.5,0.125,-0.75,1
b,1.234,-3,2,1e-3,0
b,2,-4,1,0.25,0
b,3,-5,0,7,0
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", space=FORCE, **names):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(tmp_path / name, SEEN, space, **NAMES | names)

    return read


@pytest.fixture
def frame(tmp_path):
    (tmp_path / "frame.csv").write_text(TEXT)
    return pd.read_csv(tmp_path / "frame.csv")


def check(log):
    assert log.states.tolist() == [[0.5, 1.25], [0.75, 1.5], [1.234, -3], [2, -4], [3, -5]]
    assert log.steps().tolist() == [0, 1, 2, 3]
    assert log.actions[:4].tolist() == [[-1], [0.125], [2], [1]]
    assert log.rewards[:4].tolist() == [-0.5, -0.75, 0.001, 0.25]
    assert log.goes_on.tolist() == [True, False, True, True, False]
    assert log.terminal.tolist() == [False, True, False, False, False]


GERMAN = TEXT.replace(",", ";").replace(".", ",")
SAVED = {
    "plain": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "decimal commas": GERMAN,
    "quoted decimal commas": re.sub("[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "byte-order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "title lines": "Rig 2, x axis\n\n" + TEXT,
    "a header that is a comment": "# " + TEXT,
    "a comment that lists the columns": "# run x v u reward fell\n" + TEXT,
    "empty rows": TEXT.replace("\nb", "\n\n,,,,,\n  \nb") + "\n",
    "capitals and spaces": TEXT.upper().replace(",", " , "),
    "words for flags": TEXT.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
    "nothing after the last state": TEXT.replace("-5,0,7,0", "-5,,,"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_csv_as_people_save_it(read, text):
    check(read(text))


def test_other_kinds_of_table(read, frame, monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_ROWS", 3)  # an episode spans two batches
    for table in (frame, frame.convert_dtypes(), frame.to_dict("list"), frame.to_records()):
        check(read_log(table, SEEN, FORCE, **NAMES))
    check(read(gzip.compress(TEXT.encode()), "log.csv.gz"))
    check(read(frame.to_parquet(), "log.parquet"))
    frame["state"] = frame[["x", "v"]].to_numpy().tolist()
    check(read(frame.to_parquet(), "log.parquet", observations="state"))


def test_arrays_under_their_usual_names_need_no_keywords_and_stay_as_they_were(frame):
    arrays = {
        "observations": frame[["x", "v"]].to_numpy(),
        "actions": np.array([-1, 0.125, 2, 1, 9]),
    }
    check(read_log(arrays | {"rewards": frame.reward, "terminals": frame.fell}, SEEN, FORCE))
    assert arrays["actions"][-1] == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("1.5,", ","), "row 3, column 'v': the cell is empty"),
        (TEXT.replace("-5,", "inf,"), "row 6, column 'v'"),
        ("Title\n" + TEXT.replace("\nb,2,", "\n\n \nb,n/a,"), "row 8, column 'x'"),
        (TEXT.replace("0.125", "err"), "row 3, column 'u': 'err' is not a number"),
        (TEXT.replace("b,2,", ",2,"), "row 5, column 'run'"),
        (TEXT.replace("2,-4,1,0.25,0", ",,,,"), "row 5, column 'fell'"),
        (TEXT.replace("0.25,0", "0.25,2"), "row 5, column 'fell': 2 is no flag"),
        (TEXT.replace("0.125", "0,125"), "row 3: it has 7 cells, and the header 6"),
        (
            GERMAN.replace("1,234", "1.234"),
            "row 4, column 'x': it has '1.234', and row 2 has '0,5'",
        ),
        ("run;x;v;u;reward;fell\na;1,234;0;0;0;0\na;1;0;0;0;0", "'1,234' is ambiguous"),
        (TEXT.replace(",v,", ",vel,"), "unknown column 'v'; did you mean 'vel'"),
        (TEXT.replace("reward", "x"), "2 columns called 'x'"),
        (TEXT.replace("reward", "pay"), "no column called 'reward'"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT[: TEXT.index("a,0.75")], "holds no step"),
        (TEXT[: TEXT.index("a,0.5")], "has no rows"),
        ("", "unknown column 'x'"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text)


def test_a_fault_deep_in_a_long_file_has_its_own_row(read):
    lines = ["run,x,v,u,reward,fell", *["a,0.5,1.25,-1,-0.5,0", "", " "] * 60_000]
    lines[150_001] = "a,0.5,?,-1,-0.5,0"
    with pytest.raises(ValueError, match="row 150002, column 'v'"):
        read("\n".join(lines))


def test_a_log_must_fit_the_spaces(read, frame):
    with pytest.raises(ValueError, match="`observations` needs 2 numbers in a row, and x gives 1"):
        read(TEXT, observations="x")
    with pytest.raises(ValueError, match=r"row 3, column 'u': 0\.125 is not an action"):
        read(TEXT, space=Discrete(4, start=-1))
    cells = Observations(Tuple([Box(-9, 9), Discrete(9, start=-5)]))
    with pytest.raises(ValueError, match=r"row 0, column 'v': 1\.25 is not a category"):
        read_log(frame, cells, FORCE, **NAMES)
    with pytest.warns(UserWarning, match="row 4, column 'u': 2 lies outside"):
        assert read(TEXT, space=Box(-1, 1)).actions.ravel().tolist() == [-1, 0.125, 1, 1, 0]
    with pytest.raises(ValueError, match="one length"):
        read_log(frame.to_dict("list") | {"u": [0]}, SEEN, FORCE, **NAMES)


def test_a_reward_function_gets_members_of_the_spaces(frame):
    parts = Observations(Dict(place=Box(-9, 9), speed=Box(-9, 9)))

    def reward(before, action, after):
        return after["place"] - before["place"] + 100 * action

    log = read_log(frame.drop(columns="reward"), parts, FORCE, reward=reward, **NAMES)
    assert log.rewards[:4] == pytest.approx([-99.75, 12.5, 200.766, 101])
    with pytest.raises(ValueError, match="row 0: the reward function gave nan"):
        read_log(frame, parts, FORCE, reward=lambda *_: np.nan, **NAMES)


def test_the_index_of_a_dataframe_counts_among_its_columns(frame):
    for table in (frame.set_index(["run", "x"]), frame.set_index("run", drop=False)):
        check(read_log(table, SEEN, FORCE, **NAMES))
    table = frame.rename(columns={"run": "episode"}).set_index("episode").drop(columns="fell")
    log = read_log(table, SEEN, FORCE, observations=["x", "v"], actions="u")
    assert log.steps().tolist() == [0, 2, 3]


def test_a_masked_cell_is_a_gap(frame):
    arrays = frame.to_dict("list") | {"state": np.ma.masked_equal(frame[["x", "v"]], 1.5)}
    with pytest.raises(ValueError, match="row 1, column 'state': the cell is empty"):
        read_log(arrays, SEEN, FORCE, **NAMES | {"observations": "state"})


def test_names_need_an_order_and_may_be_numbers(frame):
    numbered = frame.rename(columns={"x": 0, "v": 1, "u": 2})
    names = NAMES | {"observations": range(2), "actions": np.int64(2)}
    check(read_log(numbered, SEEN, FORCE, **names))
    with pytest.raises(ValueError, match="unknown column"):
        read_log(frame, SEEN, FORCE, **NAMES | {"observations": {"x", "v"}})


def test_the_columns_of_a_replay_buffer_are_not_passed_over_in_silence(frame):
    names, table = {"observations": ["x", "v"], "actions": "u"}, frame.assign(Done=frame.fell)
    with pytest.warns(UserWarning, match="'Done' is not read. Name it as `terminated`"):
        read_log(table, SEEN, FORCE, **names)
    with pytest.warns(UserWarning, match="'next_obs' is not read. .* in order of time"):
        read_log(frame.assign(next_obs=0), SEEN, FORCE, **names)
    with warnings.catch_warnings(action="error"):
        read_log(table, SEEN, FORCE, **names, truncated="done")
        read_log(table, SEEN, FORCE, **NAMES)


def test_a_step_into_a_last_state_with_no_mask_is_left_out(frame):
    table = frame.assign(action_mask=[1, 1, 1, 1, np.nan])
    assert read_log(table, SEEN, FORCE, **NAMES).steps().tolist() == [0, 1, 2]
