"""Importing rl_zoo3 patches Gymnasium, so it runs in a process of its own."""

from pathlib import Path

from sdm_gym import SDMSarsa

SCRIPTS = Path(__file__).parents[2] / "agents"


def test_the_zoo_trains_resumes_and_enjoys(python, tmp_path):
    first, second = (f"logs/sdm/HunterPrey-v0_{run}/HunterPrey-v0.zip" for run in (1, 2))
    both = ["--algo", "sdm", "--env", "HunterPrey-v0", "--gym-packages", "sdm_gym"]
    train = ["train", *both, "-c", str(SCRIPTS / "zoo.yml"), "--eval-freq", "500", "-params"]
    train += ["learning_rate:'lin_0.4'", "normalize:dict(norm_obs=False)", "n_envs:2"]
    commands = [
        [*train, "-n", "1000", "--seed", str(2**32 - 2), "--save-freq", "500", "-tb", "board"],
        [*train, "-n", "600", "-i", first, "--log-interval", "-2"],
        ["enjoy", *both, "-f", "logs", "-n", "400", "--no-render"],
    ]
    output, _ = python(f"""
        import runpy, sys
        for command in {commands!r}:
            sys.argv[1:] = command
            runpy.run_path({str(SCRIPTS / "zoo.py")!r}, run_name="__main__")
    """)
    assert "Eval num_timesteps=1000" in output
    assert "Mean reward" in output
    trained, resumed = SDMSarsa.load(tmp_path / first), SDMSarsa.load(tmp_path / second)
    assert (trained.seed, trained.num_timesteps) == (2**32 - 2, 1000)
    assert trained.settings.angles == (1, 3)
    assert (trained.learning_rate[0], trained.learning_rate[-1]) == (0.4, 0)
    assert 1000 < resumed.history["steps"][-1] <= 1600
    assert (tmp_path / first).with_name("rl_model_500_steps.zip").exists()
    assert list(tmp_path.glob("board/HunterPrey-v0/SDMSarsa_1/events*"))
