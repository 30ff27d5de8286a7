"""The files that an export writes, from Python and from the command line."""

import device
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from small_envs import Script

from sdm_gym import SDMSarsa
from sdm_gym.cli import main

AWKWARD = '*/\n#error out ??/\n\\\n/* $name ${x} "\u202e\x00'


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("left motor-2.c", "left_motor_2"),
        ("3.cpp", "policy_3"),
        ("politique_é", "politique"),
        ('a"b*\n#error ??.c', "a_b_error"),
        ("制御.c", "policy"),
    ],
)
def test_the_function_is_named_after_any_file(file, name, trained, tmp_path):
    trained("untrained").export(tmp_path / "new" / file)
    (header,), (source,) = tmp_path.glob("new/*.h"), tmp_path.glob("new/*.c*")
    assert f"float {name}_act(" in header.read_text()
    device.object_size(source.rename(tmp_path / "plain.c"), device.HOST)
    assert f" T {name}_act" in device.run("nm", tmp_path / "plain.o")


def test_names_from_the_user_stay_in_their_comment(source):
    space = Dict({AWKWARD: Box(0, 1, (2,)), "gear": Discrete(3)})
    agent = SDMSarsa(Script([], [], space=space))
    agent.env_id = AWKWARD
    agent.export(source)
    assert "observation[2]: obs['gear'], from Discrete(3)" in source.with_suffix(".h").read_text()
    assert "#" not in source.read_text().partition("*/")[0]
    device.object_size(source, device.HOST)


@pytest.mark.parametrize("own", ["policy.c", "policy.h"])
def test_a_file_of_the_users_is_not_replaced(own, trained, source):
    source.with_name(own).write_text("int mine;")
    with pytest.raises(FileExistsError, match=f"{own} is not an earlier export"):
        trained("untrained").export(source)
    assert [each.read_text() for each in source.parent.iterdir()] == ["int mine;"]


@pytest.mark.parametrize("name", ["model.zip", "policy.h", "."])
def test_only_a_source_file_is_written(name, trained, tmp_path):
    with pytest.raises(ValueError, match=r"ends in \.c"):
        trained("untrained").export(tmp_path / name)


def test_actions_that_a_float_cannot_hold_are_refused(source):
    agent = SDMSarsa(Script([], [], action_space=Discrete(2, start=2**24)))
    with pytest.raises(ValueError, match="cannot hold every action"):
        agent.export(source)


@pytest.mark.usefixtures("hasty")
def test_the_command_writes_what_the_agent_does(trained, tmp_path, capsys):
    agent, run = trained("paper-sdm"), tmp_path / "run"
    agent.save(run / "model.zip")
    assert main(["export", str(run), "--max-bytes", "3k"]) == 0
    assert "agrees with the agent in" in capsys.readouterr().out
    agent.export(tmp_path / "policy.c", 3000)
    assert (run / "policy.c").read_text() == (tmp_path / "policy.c").read_text()
    assert main(["export", str(run), "--max-bytes", "10", "--out", str(run / "tiny.c")]) == 1
    assert "The least that it can take is" in capsys.readouterr().err


@pytest.mark.parametrize("out", ["new/", "."])
def test_the_command_takes_a_folder(out, trained, tmp_path):
    trained("untrained").save(model := tmp_path / "run" / "model.zip")
    assert main(["export", str(model), "--out", f"{tmp_path}/{out}"]) == 0
    assert (tmp_path / out / "policy.c").is_file()
