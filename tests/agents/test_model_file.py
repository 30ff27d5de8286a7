"""A damaged model file gets a clear error, or gives an agent that works. It never crashes."""

import io
import json
import zipfile
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from numpy.lib import format as npy
from small_envs import KINDS, make_task

from sdm_gym import SDMSarsa, load

REFUSAL = "is not a model that Agent can load: ."
ODD_NUMBERS = [-(2**63), -2, -1, 0, 1, 3, 5000, 2**31, 2**62, 2**63 - 1]
ODD_FLOATS = [np.nan, np.inf, -1e308, -1, 0, 5e-324, 1e-300, 1e308]
ODD_JSON = [None, True, -1, 0, 2, 1.5, 10**8, 10**30, "", "text", "NaN", [], [1], [[]], {}]


def env_for(kind):
    return gym.make("Pendulum-v1") if kind == "actor" else make_task(kind)


@cache
def model(kind):
    file = io.BytesIO()
    settings = {"trace_decay": 0.5, "max_size": 600, "seed": 0}
    KINDS.get(kind, SDMSarsa)(env_for(kind), **settings).learn(700).save(file)
    return file.getvalue()


def parts_of(kind):
    arrays = dict(np.load(io.BytesIO(model(kind))))
    return json.loads(arrays.pop("model.json"), parse_constant=pytest.fail), arrays


def zipped(header, arrays, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("model.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                member.write(array) if isinstance(array, bytes) else np.save(member, array)
    return file


def is_refused(file, kind):
    """Otherwise the agent must predict and learn, or say why it cannot."""
    try:
        agent = load(file)
    except ValueError as error:
        return "is not a model" in str(error) or pytest.fail(str(error))
    try:
        agent.set_env(env_for(kind))
        assert agent.action_space.contains(agent.predict(agent.observation_space.low)[0])
        agent.learn(40, reset_num_timesteps=False).save(io.BytesIO())
    except (ValueError, FloatingPointError) as error:
        if not any(cause in str(error) for cause in ("space is", "diverged", "NaN")):
            raise
    return False


def test_a_file_is_strict_json_and_plain_arrays_and_may_be_compressed():
    header, arrays = parts_of("paper-sdm")
    agent = load(zipped(header, arrays, zipfile.ZIP_DEFLATED))
    assert header["format_version"] == 2
    assert np.array_equal(agent.locations().addresses, arrays["addresses"])


def test_a_file_cut_short_anywhere_is_refused():
    whole = model("paper-cmac")
    for length in [*range(0, len(whole), 4001), len(whole) - 1]:
        with pytest.raises(ValueError, match=REFUSAL):
            load(io.BytesIO(whole[:length]))


def test_flipped_bytes_are_refused_or_harmless():
    rng, whole = np.random.default_rng(0), np.frombuffer(model("paper-cmac"), np.uint8)
    values = load(io.BytesIO(whole)).locations().values
    for position in [*rng.integers(len(whole), size=40), *rng.integers(-1500, 1500, size=200)]:
        damaged = whole.copy()
        damaged[position] ^= rng.integers(1, 256, dtype=np.uint8)
        if not is_refused(io.BytesIO(damaged), "paper-cmac"):
            assert np.array_equal(load(io.BytesIO(damaged)).locations().values, values)


def reshaped(array):
    yield from (array[:0], array[1:], array[None], np.concatenate([array, array]), np.array(1))
    yield array[..., :-1]
    yield np.zeros(array.shape, np.float16)


@pytest.mark.parametrize("kind", ["sdm", "paper-sdm", "actor"])
def test_a_missing_array_or_one_of_the_wrong_shape_is_refused(kind):
    header, arrays = parts_of(kind)
    for name, array in arrays.items():
        with pytest.raises(ValueError, match=f"the array {name} is missing"):
            load(zipped(header, {key: arrays[key] for key in arrays.keys() - {name}}))
        for wrong in (each for each in reshaped(array) if array.size):
            with pytest.raises(ValueError, match=REFUSAL + "he array"):
                load(zipped(header, arrays | {name: wrong}))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [*KINDS, "actor"])
def test_odd_numbers_in_any_array_are_refused_or_harmless(kind):
    rng, (header, arrays), refusals = np.random.default_rng(0), parts_of(kind), []
    for name, array in arrays.items():
        for field in array.dtype.names or [...]:
            odd = np.array(ODD_FLOATS if array[field].dtype.kind == "f" else ODD_NUMBERS)
            for value in rng.choice(odd, 2, replace=False):
                damaged = array.copy()
                damaged[field] = value.astype(array[field].dtype)
                refusals.append(is_refused(zipped(header, arrays | {name: damaged}), kind))
    assert 0.2 < np.mean(refusals) < 0.9


def entries(data):
    """Each place in nested JSON, as (container, key); of a list, only its first."""
    for key in data if isinstance(data, dict) else range(min(1, len(data))):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from entries(data[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*KINDS, "actor"])
def test_odd_entries_in_the_header_are_refused_or_harmless(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, (header, arrays), refusals = np.random.default_rng(0), parts_of(kind), []
    for container, key in list(entries(header)):
        right = container[key]
        for choice in rng.choice(len(ODD_JSON), 2, replace=False):
            container[key] = ODD_JSON[choice]
            refusals.append(is_refused(zipped(header, arrays), kind))
        container[key] = right
    assert 0.3 < np.mean(refusals) < 1


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("banks", ..., 3), ("actions", ..., 3), ("n_traces", ..., 4097), ("traces", "row", 10**6)],
)
def test_an_index_out_of_range_is_named(name, field, value):
    header, arrays = parts_of("paper-sdm")
    arrays[name][field] = value
    with pytest.raises(ValueError, match=f"the array {name} holds a number that is out of range"):
        load(zipped(header, arrays))


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"format version 3.* upgrade sdm-gym"):
        load(zipped({"format_version": 3}, {}))


def test_another_librarys_model_is_named(tmp_path):
    np.savez(tmp_path / "ppo.npz", data=[1])
    with pytest.raises(ValueError, match=r"ppo\.npz .* another library"):
        load(tmp_path / "ppo.npz")


def test_pickled_objects_are_never_loaded(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    header, arrays = parts_of("paper-sdm")
    with pytest.raises(ValueError, match="pickled objects"):
        load(zipped(header, arrays | {"values": np.array([Toucher()])}))
    assert not (tmp_path / "ran").exists()


def test_sizes_that_would_exhaust_memory_are_refused():
    header, arrays = parts_of("paper-sdm")
    claim = io.BytesIO()
    npy.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)})
    with pytest.raises(ValueError, match="does not hold the shape"):
        load(zipped(header, arrays | {"values": claim.getvalue()}))
    with pytest.raises(ValueError, match="claims to unpack to far more"):
        load(zipped(header, {"values": bytes(150_000_000)}, zipfile.ZIP_DEFLATED))
    with pytest.raises(ValueError, match="the array lanes"):
        load(zipped(header, arrays | {"lanes": arrays["lanes"].repeat(100_000)}))
    header["action_space"]["high"] = 10**12
    with pytest.raises(ValueError, match="more than 10,000 actions"):
        load(zipped(header, arrays))
