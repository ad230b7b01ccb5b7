"""Running with a home directory that cannot be written, as in a container."""

from helpers import run


def test_workflow_starts_without_writable_home(tmp_path):
    (home := tmp_path / "home").touch()  # not even root can make a directory in a file
    arguments = ["run", "-n", "results/table1.csv", "--config", "preset=smoke", "methods=truth"]
    environment = {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    process = run("reconbench", *arguments, cwd=tmp_path, **environment)
    assert process.returncode == 0, process.stdout
